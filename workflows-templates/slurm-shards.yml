name: Slurm shards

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
    runs-on: self-hosted
    timeout-minutes: 180 # time in the queue counts
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: build
        uses: org/slurm-action@v1
        with:
          time: 30m
          cpus-per-task: 8
          run: cmake -B build && cmake --build build -j 8
      - id: ctest
        uses: org/slurm-action@v1
        with:
          time: 20m
          shards: 2
          # Shard 1 runs tests 1, 3, 5 and so on.
          run: >-
            ctest --test-dir build --output-on-failure --output-junit "ctest-$SLURM_ACTION_SHARD.xml"
            -I "$SLURM_ACTION_SHARD,,$SLURM_ACTION_SHARD_COUNT"
          junit: build/ctest-{shard}.xml
      - id: pytest
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        uses: org/slurm-action@v1
        with:
          time: 20m
          shards: 3
          shell: bash
          run: |
            pytest --collect-only -q >"build/all-$SLURM_ACTION_SHARD.txt"
            mapfile -t mine < <(grep :: "build/all-$SLURM_ACTION_SHARD.txt" | sed -n "$SLURM_ACTION_SHARD~${SLURM_ACTION_SHARD_COUNT}p")
            [ "${#mine[@]}" = 0 ] || pytest --junitxml="build/pytest-$SLURM_ACTION_SHARD.xml" "${mine[@]}"
          junit: build/pytest-{shard}.xml
