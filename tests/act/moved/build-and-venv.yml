# patterns: make, git, venv, shell python
# shows: 2 + 3 = 5
# shows: main has 1 commit
# shows: python is in TEMP/venv
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          make check
          echo "$(git branch --show-current) has $(git rev-list --count HEAD) commit"
          git status --short
          python3 -m venv --without-pip "$RUNNER_TEMP/venv"
          echo "$RUNNER_TEMP/venv/bin" >>"$GITHUB_PATH"
      - shell: python
        run: |
          import subprocess, sys
          print("python is in", sys.prefix, flush=True)
          subprocess.run(["make", "check"], check=True)
