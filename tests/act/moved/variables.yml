# patterns: workflow env, job env, step env, odd values, GITHUB_ENV, multi-line GITHUB_ENV, GITHUB_PATH, PATH order, outputs, multi-line outputs
# shows: workflow job step
# shows: [it's "quoted" $HOME `id` \n] [naïve ✓ 日本] [] [dashed]
# shows: job release second
# shows: 1.4.0: fig
on: push
env: {OF_THE_WORKFLOW: workflow, LEVEL: workflow}
jobs:
  ci:
    runs-on: self-hosted
    env: {OF_THE_JOB: job, LEVEL: job}
    steps:
      - uses: actions/checkout@v7
      - env:
          LEVEL: step
          QUOTES: it's "quoted" $HOME `id` \n
          UNICODE: naïve ✓ 日本
          EMPTY: ""
          LINES_OF_TEXT: "one\n\n  three\n"
          with-dash: dashed
        run: |
          echo "$OF_THE_WORKFLOW $OF_THE_JOB $LEVEL"
          echo "[$QUOTES] [$UNICODE] [${EMPTY-unset}] [$(printenv with-dash)]"
          echo "[$LINES_OF_TEXT]"
      - id: set
        run: |
          echo MODE=release >>"$GITHUB_ENV"
          { echo 'FRUIT<<END'; cat data/fruit.txt; echo END; } >>"$GITHUB_ENV"
          echo "version=$(cat VERSION)" >>"$GITHUB_OUTPUT"
          { echo 'sorted<<END'; sort data/fruit.txt; echo END; } >>"$GITHUB_OUTPUT"
          for name in first second; do
            mkdir $name
            printf '#!/bin/sh\necho %s\n' $name >$name/which-one
            chmod +x $name/which-one
            echo "$PWD/$name" >>"$GITHUB_PATH"
          done
      - env:
          SORTED: ${{ steps.set.outputs.sorted }}
        run: |
          echo "$LEVEL $MODE $(which-one)"
          echo "$FRUIT"
          echo "${{ steps.set.outputs.version }}: $(echo "$SORTED" | sed -n 2p)"
