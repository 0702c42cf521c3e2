name: CMake, CTest and MPI on Slurm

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
          command: enter # each later run step goes to the first node
          nodes: 2
          ntasks-per-node: 2
          time: 30m # for all the steps together
          keep-place: 30m # a new push takes over the queued job
          # fit-time: true # starts sooner, but work that outgrows its earlier runs runs twice
          # setup: module load cmake openmpi
          junit: build/report.xml
          logs: build/Testing/Temporary/*.log
      - name: Configure
        run: cmake -B build -DCMAKE_C_FLAGS=--coverage
      - name: Build
        run: cmake --build build --parallel 4
      - name: Test
        run: ctest --test-dir build --output-on-failure --output-junit report.xml
      - name: Coverage
        if: always()
        run: ctest --test-dir build -T Coverage
      - name: Release
        if: always()
        uses: org/slurm-action@v1
        with:
          command: release
