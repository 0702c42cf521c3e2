"""From a push to its verdict on a busy cluster. workload.py is the day, and __main__.py replays it."""
