"""The job folder, from both sides: the scripts that a node runs in it, and the runner's reading of it."""
