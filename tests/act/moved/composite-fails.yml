# patterns: composite, if always, if failure
# fails: check
# shows: unlocked
# shows: no lock
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: check
        uses: ./.github/actions/check
      - if: failure()
        run: test -e lock || echo no lock
