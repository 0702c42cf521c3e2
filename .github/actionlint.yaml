self-hosted-runner:
  labels: [slurm]
