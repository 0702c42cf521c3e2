# patterns: bash with -x, workflow defaults, pipe with pipefail, if failure
# fails: piped
# shows: + name=sum
# shows: + echo failure
on: push
defaults:
  run:
    shell: bash -euxo pipefail {0}
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          name=sum
          test -f "src/$name.c"
      - id: piped
        run: |
          { set +x; } 2>/dev/null
          sleep 0.5
          (exit 9) | tee test.log
      - if: failure()
        run: echo ${{ steps.piped.outcome }}
