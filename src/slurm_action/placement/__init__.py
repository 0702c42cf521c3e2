"""Where an attempt runs: in a job of its own, or in a held allocation; on a cluster, or on this machine."""
