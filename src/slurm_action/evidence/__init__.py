"""What a person needs to see: logs, tails and test reports, with no secret in them."""
