# patterns: login shell, job defaults, GITHUB_ENV, pipe without pipefail
# fails: stops
# shows: the environment is test
on: push
jobs:
  ci:
    runs-on: self-hosted
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v7
      - run: echo ACTIVE=test >>"$GITHUB_ENV"
      - run: |
          false | true
          echo "the environment is $ACTIVE"
      - id: stops
        run: |
          sleep 0.5
          false
          echo not reached
