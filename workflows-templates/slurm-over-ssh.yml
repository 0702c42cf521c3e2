name: Slurm over SSH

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
    runs-on: ubuntu-latest
    timeout-minutes: 360 # the most that a hosted runner allows; a re-run carries the wait on
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Enter
        uses: org/slurm-action@v1
        with:
          command: enter # each later run step goes to the cluster
          ssh-host: ci@login1.example.org, ci@login2.example.org
          ssh-key: ${{ secrets.CLUSTER_SSH_KEY }}
          ssh-known-hosts: ${{ vars.CLUSTER_KNOWN_HOSTS }}
          time: 30m
          keep-place: 2h # a re-run or a new push takes over the queued job
          # fit-time: true # starts sooner, but work that outgrows its earlier runs runs twice
          logs: build/**/*.log
          fetch: build/report.txt # without this line, every file that a step changes comes back
      - name: Test
        run: make test
      - name: Release
        if: always()
        uses: org/slurm-action@v1
        with:
          command: release
