# patterns: composite, odd values, GITHUB_PATH, GITHUB_ENV
# shows: Hello, world / Hello, "Zoë" & co
# shows: linter 3.1 strict
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: plain
        uses: ./.github/actions/greet
      - id: odd
        uses: ./.github/actions/greet
        with:
          who: '"Zoë" & co'
      - uses: ./.github/actions/install
      - env:
          BOTH: ${{ steps.plain.outputs.greeting }} / ${{ steps.odd.outputs.greeting }}
        run: |
          echo "$BOTH"
          echo "$(linter) $LINTER_STYLE"
