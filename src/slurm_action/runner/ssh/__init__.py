"""The same run, on a login node that is reached over SSH."""
