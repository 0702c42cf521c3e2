name: Tests
on: push
permissions:
  contents: read
jobs:
  test:
    runs-on: self-hosted # a runner on a login node; or any runner, with ssh-host
    steps:
      - uses: actions/checkout@v7
      - uses: org/slurm-action@v1
        with:
          partition: gpu
          gpus: 2
          time: 45m
          preflight: builtin:gpu
          run: make -j test
          logs: build/**/*.log
