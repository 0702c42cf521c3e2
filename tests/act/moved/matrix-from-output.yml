# patterns: matrix, job outputs, multi-line outputs
# shows: testing apple of 3
# shows: testing fig of 3
on: push
jobs:
  plan:
    runs-on: self-hosted
    outputs:
      names: ${{ steps.plan.outputs.names }}
      all: ${{ steps.plan.outputs.all }}
    steps:
      - uses: actions/checkout@v7
      - id: plan
        run: |
          echo 'names=["apple", "fig"]' >>"$GITHUB_OUTPUT"
          { echo 'all<<END'; cat data/fruit.txt; echo END; } >>"$GITHUB_OUTPUT"
  test:
    needs: plan
    runs-on: self-hosted
    strategy:
      matrix:
        name: ${{ fromJSON(needs.plan.outputs.names) }}
    steps:
      - uses: actions/checkout@v7
      - env:
          ALL: ${{ needs.plan.outputs.all }}
        run: echo "testing ${{ matrix.name }} of $(echo "$ALL" | wc -l)"
