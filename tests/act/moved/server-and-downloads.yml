# patterns: kept step, kept composite, server, BASH_ENV, env bash script
# shows: == linter 3.1 ==
# shows: downloaded
# shows: version 1.4.0 stable
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - env: {SLURM_ACTION_ALLOCATION: none}
        run: |
          echo downloaded >data/model.txt
          echo "BASH_ENV=$PWD/scripts/functions.sh" >>"$GITHUB_ENV"
      - uses: ./.github/actions/install
        env: {SLURM_ACTION_ALLOCATION: none}
      - run: |
          announce "$(linter)"
          nohup python3 -m http.server 8123 --bind 127.0.0.1 --directory data >/dev/null 2>&1 &
          echo $! >"$RUNNER_TEMP/server.pid"
          python3 scripts/get.py old.txt
      - run: |
          python3 scripts/get.py model.txt
          kill "$(cat "$RUNNER_TEMP/server.pid")"
          scripts/version.sh "$TOOLCHAIN"
