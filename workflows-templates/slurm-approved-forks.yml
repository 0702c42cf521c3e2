name: Approved pull requests on Slurm

# A maintainer reads a pull request, and then gives it the label run-on-cluster. That runs this one commit.
# After a new push, take the label off and put it on again.
on: # zizmor: ignore[dangerous-triggers] a fork cannot edit this file under pull_request_target
  pull_request_target:
    types: [labeled]

permissions:
  contents: read

jobs:
  test:
    if: github.event.label.name == 'run-on-cluster'
    concurrency: # on the job, so that another label cancels nothing
      group: ${{ github.workflow }}-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    runs-on: self-hosted # a runner on a login node
    timeout-minutes: 7200 # 5 days, the most that GitHub allows; time in the queue counts
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.pull_request.head.sha }} # the commit that got the label, not a later one
          allow-unsafe-pr-checkout: true # zizmor: ignore[unsafe-checkout] `forks` below decides
          persist-credentials: false
      # Only this action checks the commit, so let no other step run the fork's code.
      - name: Test
        uses: org/slurm-action@v1
        with:
          forks: label:run-on-cluster
          time: 30m
          keep-place: 30m # a newly approved commit takes over the queued job
          run: make test
