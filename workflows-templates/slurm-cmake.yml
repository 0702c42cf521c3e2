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
    timeout-minutes: 180 # time in the queue counts
    defaults:
      run:
        shell: slurm-shell {0} # each run step goes to the allocation's first node
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Allocate
        uses: org/slurm-action@v1
        with:
          command: allocate
          nodes: 2
          ntasks-per-node: 2
          time: 30m # for all the steps together
          # setup: module load cmake openmpi
          junit: build/report.xml
          logs: build/Testing/Temporary/*.log
      - name: Configure
        id: configure # names the step in the summary and the artifact
        run: cmake -B build -DCMAKE_C_FLAGS=--coverage
      - name: Build
        id: build
        run: cmake --build build --parallel 4
      - name: Test
        id: test
        run: ctest --test-dir build --output-on-failure --output-junit report.xml
      - name: Coverage
        id: coverage
        if: always()
        run: ctest --test-dir build -T Coverage
      - name: Release
        if: always()
        uses: org/slurm-action@v1
        with:
          command: release
