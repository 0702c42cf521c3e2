"""Run a CI step on a Slurm cluster. The interface is the command line; every module is private."""

__version__ = "1.0.0"
