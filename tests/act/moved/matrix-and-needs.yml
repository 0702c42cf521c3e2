# patterns: matrix, job outputs
# shows: debug build of 1.4.0
# shows: release build of 1.4.0
on: push
jobs:
  version:
    runs-on: self-hosted
    outputs:
      number: ${{ steps.read.outputs.number }}
    steps:
      - uses: actions/checkout@v7
      - id: read
        run: echo "number=$(cat VERSION)" >>"$GITHUB_OUTPUT"
  build:
    needs: version
    runs-on: self-hosted
    strategy:
      matrix:
        mode: [debug, release]
    steps:
      - uses: actions/checkout@v7
      - run: echo "${{ matrix.mode }} build of ${{ needs.version.outputs.number }}" | tee ${{ matrix.mode }}.txt
