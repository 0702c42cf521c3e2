# patterns: odd values, GITHUB_ENV, multi-line GITHUB_ENV, outputs
# shows: {"name": "it's", "sum": "a=b"}
# shows: [] [  padded] [größe ✓] [dashed]
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: set
        run: |
          cat >>"$GITHUB_ENV" <<'END'
          JSON={"name": "it's", "sum": "a=b"}
          EMPTY=
          PADDED=  padded
          build-type=dashed
          SCRIPT<<TEXT
          echo "$(date)" `id`

          100% \done
          TEXT
          END
          echo "file-size=größe ✓" >>"$GITHUB_OUTPUT"
      - env:
          SIZE: ${{ steps.set.outputs.file-size }}
        run: |
          echo "$JSON"
          echo "[${EMPTY-unset}] [$PADDED] [$SIZE] [$(printenv build-type)]"
          echo "$SCRIPT"
