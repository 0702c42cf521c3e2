"""Slurm: client.py runs its commands, and the other modules read what they print."""
