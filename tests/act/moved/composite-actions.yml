# patterns: composite, nested composite, outside composite, action path, action on PATH
# shows: shared script 2.7.1, called through the variable
# shows: shared script 2.7.1, called through the expression
# shows: HELLO, NODES
# shows: data/fruit.txt has 3 lines
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - uses: org/tools/setup@v1
      - id: shout
        uses: ./.github/actions/shout
        with: {who: nodes}
      - run: |
          echo "${{ steps.shout.outputs.greeting }}"
          count-lines data/fruit.txt
