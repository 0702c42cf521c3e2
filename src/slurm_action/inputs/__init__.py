"""What the user wrote: flags, inputs, variables and the config file. options.py says what it may be."""
