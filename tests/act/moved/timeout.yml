# patterns: timeout-minutes, summary, add-mask, group, warning
# fails: hangs
# shows: the token is ***
# shows: started
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          echo "::add-mask::$(echo terces-ym | rev)"
          echo "::group::Fruit"
          cat data/fruit.txt
          echo "::endgroup::"
          echo "::warning file=src/sum.c,line=1::This may overflow"
          echo "### Checked $(cat VERSION)" >>"$GITHUB_STEP_SUMMARY"
      - id: hangs
        timeout-minutes: 1
        run: |
          echo started >progress
          sleep 200
          echo finished >>progress
      - if: always()
        run: |
          echo "the token is $(echo terces-ym | rev)"
          cat progress
