name: GPU tests on Slurm

on:
  push:
    branches: [$default-branch]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    # The job runs as your user on the cluster, so a fork's pull request must not get there.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted # a runner on a login node
    timeout-minutes: 7200 # 5 days, the most that GitHub allows; time in the queue counts
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Enter
        uses: org/slurm-action@v1
        with:
          command: enter # each later run step goes to the cluster
          partition: gpu
          gpus: 2
          cpus-per-task: 8
          time: 45m
          keep-place: 30m # a new push takes over the queued job
          # fit-time: true # starts sooner, but work that outgrows its earlier runs runs twice
          # setup: module load cuda
          preflight: builtin:gpu
          logs: build/**/*.log
          junit: build/**/junit*.xml
      - name: Test
        run: make -j "$SLURM_CPUS_PER_TASK" test
      - name: Release
        if: always()
        uses: org/slurm-action@v1
        with:
          command: release
