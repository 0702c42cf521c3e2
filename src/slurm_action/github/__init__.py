"""What GitHub sees: the console, outputs and the step summary."""
