# patterns: paths in text, paths in env, paths in outputs, temp files from steps, temp files from actions, deep working-directory, temp working-directory
# shows: WORKSPACE/a/b/c/d/e/f/report.txt holds pear
# shows: TEMP/log.txt holds 1.4.0
# shows: in TEMP: from the action
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - env:
          LOG: ${{ runner.temp }}/log.txt
        run: |
          mkdir -p a/b/c/d/e/f
          cp ${{ github.workspace }}/VERSION "$LOG"
      - id: report
        working-directory: a/b/c/d/e/f
        env:
          DATA: ${{ github.workspace }}/data
        run: |
          head -1 "$DATA/fruit.txt" >report.txt
          echo "report=$PWD/report.txt" >>"$GITHUB_OUTPUT"
          echo "log=${{ runner.temp }}/log.txt" >>"$GITHUB_OUTPUT"
      - uses: ./.github/actions/show
        with:
          paths: |
            ${{ steps.report.outputs.report }}
            ${{ steps.report.outputs.log }}
      - uses: ./.github/actions/script
        with:
          script: fs.writeFileSync(`${env.RUNNER_TEMP}/settings.txt`, "from the action\n");
      - working-directory: ${{ runner.temp }}
        run: |
          echo "in $PWD: $(cat "$RUNNER_TEMP/settings.txt")"
