# patterns: outputs, multi-line outputs, if success
# skips: unchanged
# shows: - apple
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: notes
        run: |
          {
            echo 'body<<NOTES'
            printf '## Changes\n\n'
            sed 's/^/- /' data/fruit.txt
            echo NOTES
            echo changed=false
            echo changed=true
          } >>"$GITHUB_OUTPUT"
      - if: steps.notes.outputs.changed == 'true'
        run: |
          cat <<'END' | tee CHANGES.md
          ${{ steps.notes.outputs.body }}
          END
      - id: unchanged
        if: success() && steps.notes.outputs.changed != 'true'
        run: echo nothing to release
