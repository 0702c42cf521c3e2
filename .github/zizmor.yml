rules:
  unpinned-uses:
    config:
      policies:
        # The templates follow the tag. In the reusable workflows, scripts/release replaces it with a commit.
        org/slurm-action: ref-pin
        "*": hash-pin
