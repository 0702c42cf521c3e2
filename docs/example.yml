name: Tests
on: push
permissions:
  contents: read
jobs:
  test:
    runs-on: self-hosted # a runner on a login node
    steps:
      - uses: actions/checkout@v7
      - uses: org/slurm-action@v1
        with: {command: enter, partition: gpu, gpus: 2, time: 1h, junit: build/*.xml}
      - run: cmake -B build # your own steps, unchanged
      - run: cmake --build build -j
      - run: ctest --test-dir build --output-junit report.xml
      - if: always()
        uses: org/slurm-action@v1
        with: {command: release}
