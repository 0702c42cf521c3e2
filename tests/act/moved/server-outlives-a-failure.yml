# patterns: server, continue-on-error, if always
# fails: flaky
# shows: written later
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          nohup python3 -m http.server 8123 --bind 127.0.0.1 >/dev/null 2>&1 &
          echo $! >"$RUNNER_TEMP/server.pid"
          python3 scripts/get.py VERSION
      - id: flaky
        continue-on-error: true
        run: echo written later >page.txt; sleep 0.5; exit 1
      - run: python3 scripts/get.py page.txt
      - if: always()
        run: kill "$(cat "$RUNNER_TEMP/server.pid")"
