# patterns: if always, bash without -e
# fails: missing, not-a-program, killed, highest
# shows: looking for a program
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: missing
        run: echo looking for a program; sleep 0.5; no-such-program 2>/dev/null
      - id: not-a-program
        if: always()
        run: sleep 0.5; ./VERSION 2>/dev/null
      - id: killed
        if: always()
        shell: bash {0}
        run: sleep 0.5; exit 137
      - id: highest
        if: always()
        run: sleep 0.5; exit 255
