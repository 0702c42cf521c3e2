# patterns: kept step, files from steps, temp files from steps, temp files from actions, modes
# shows: version 1.4.0 downloaded
# shows: publishing version 1.4.0 downloaded
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - env: {SLURM_ACTION_ALLOCATION: none}
        run: tar -czf "$RUNNER_TEMP/sources.tgz" scripts VERSION
      - run: |
          mkdir vendor
          tar -xzf "$RUNNER_TEMP/sources.tgz" -C vendor
          vendor/scripts/version.sh downloaded | tee built.txt
      - env: {SLURM_ACTION_ALLOCATION: none}
        shell: sh
        run: echo "publishing $(cat built.txt)"; rm -r vendor
      - run: ls -1
