name: Tests
on: push
permissions:
  contents: read
jobs:
  test:
    runs-on: self-hosted # a runner on a login node
    defaults:
      run:
        shell: slurm-shell {0} # run steps go to the cluster
    steps:
      - uses: actions/checkout@v7
      - uses: org/slurm-action@v1
        with: {command: allocate, partition: gpu, gpus: 2, time: 1h, junit: build/*.xml}
      - run: cmake -B build
      - run: cmake --build build -j
      - run: ctest --test-dir build --output-junit report.xml
      - if: always()
        uses: org/slurm-action@v1
        with: {command: release}
