rules:
  unpinned-uses:
    config:
      policies:
        # Only the literal tag works inside a reusable workflow, on GitHub and under act alike.
        org/slurm-action: ref-pin
        "*": hash-pin
