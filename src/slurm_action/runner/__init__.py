"""Where the engine runs: in this process, or on a login node that is reached over SSH."""
