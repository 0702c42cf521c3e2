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
    timeout-minutes: 7200 # 5 days, the most that GitHub allows; time in the queue counts
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: build
        uses: org/slurm-action@v1
        with:
          time: 30m
          keep-place: 30m # a new push takes over the queued job
          # fit-time: true # starts sooner, but work that outgrows its earlier runs runs twice
          cpus-per-task: 8
          shell: bash
          run: |
            cmake -B build
            cmake --build build -j 8
            ctest --test-dir build -N | grep -E 'Test +#' | grep -v '(Disabled)$' >build/ctest.txt
            pytest --collect-only --verbosity=-1 --disable-warnings | grep '::' >build/pytest.txt
      - id: ctest
        uses: org/slurm-action@v1
        with:
          time: 20m
          shards: 2
          split: build/ctest.txt # divided by the times in earlier runs' reports
          run: |
            numbers=$(cut -d: -f1 "$SLURM_ACTION_SHARD_FILE" | tr -dc '0-9\n' | paste -sd,)
            ctest --test-dir build -I "0,0,0,$numbers" --no-tests=error --output-on-failure \
              --output-junit "ctest-$SLURM_ACTION_SHARD.xml"
          junit: build/ctest-{shard}.xml
      - id: pytest
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        uses: org/slurm-action@v1
        with:
          time: 20m
          shards: 3
          split: build/pytest.txt
          shell: bash
          run: |
            mapfile -t tests <"$SLURM_ACTION_SHARD_FILE"
            pytest --junitxml="build/pytest-$SLURM_ACTION_SHARD.xml" "${tests[@]}"
          junit: build/pytest-{shard}.xml
