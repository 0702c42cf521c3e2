"""What the jobs of one cluster share: outages, the quarantine and history."""
