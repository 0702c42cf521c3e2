# patterns: outside composite, action path, action on PATH, kept step
# shows: tools 2.7.1
# shows: VERSION has 1 lines
# shows: Makefile has 11 lines
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: tools
        uses: org/tools@v1
      - uses: org/tools/setup@v1
      - run: echo "tools ${{ steps.tools.outputs.version }}"; count-lines VERSION
      - env: {SLURM_ACTION_ALLOCATION: none}
        run: count-lines Makefile
