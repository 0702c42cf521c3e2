# patterns: matrix, continue-on-error, no shell
# fails: test
# shows: pear: success
# shows: kiwi: failure
on: push
jobs:
  ci:
    runs-on: self-hosted
    strategy:
      fail-fast: false
      matrix:
        fruit: [pear, kiwi]
    steps:
      - uses: actions/checkout@v7
      - id: test
        continue-on-error: true
        run: sleep 0.5; grep ${{ matrix.fruit }} data/fruit.txt
      - run: |
          echo "${{ matrix.fruit }}: ${{ steps.test.outcome }}" | tee result.txt
