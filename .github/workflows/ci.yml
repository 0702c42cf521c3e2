name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0 # the tests run the code of earlier releases
      # The tests need root on Debian 12: they make namespaces, mount, start sshd and act as a second user.
      # This host has only cgroup v2, so the tests of memory limits are left out. The log and the summary list them.
      - run: >-
          docker run --rm --init --privileged --tmpfs /dev/shm:exec
          --volume "$PWD:/checkout" --workdir /checkout
          --volume "$CONDA:$CONDA" --env CONDA
          --volume "$GITHUB_STEP_SUMMARY:$GITHUB_STEP_SUMMARY" --env GITHUB_STEP_SUMMARY
          debian:12 sh -ec 'apt-get update -qq; apt-get install -y -qq ca-certificates;
          PATH=$PATH:$CONDA/condabin scripts/test --without-memory'
