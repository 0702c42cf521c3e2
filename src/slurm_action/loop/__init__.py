"""The steps of the loop in run.py: gate, submit, monitor, settle and share, and what they lean on."""
