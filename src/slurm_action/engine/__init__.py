"""Submits, follows, judges and retries: one loop over all of a run's tasks."""
