"""The implementations of model/scheduler.py. A scheduler's own words do not leave this package."""
