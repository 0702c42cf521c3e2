# patterns: empty run, exit 77, exit 78, if success, if failure, if always
# fails: skip-code, neutral-code
# skips: deploy
# shows: 77 78
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: ${{ vars.EXTRA_SETUP }}
      - id: skip-code
        run: echo 77 >>ran; sleep 0.5; exit 77
      - id: deploy
        if: success()
        run: echo not reached
      - id: neutral-code
        if: failure()
        run: echo 78 >>ran; sleep 0.5; exit 78
      - if: always()
        run: xargs <ran
