"""Turns flags, inputs, variables, the config file and a script's directives into a plan."""
