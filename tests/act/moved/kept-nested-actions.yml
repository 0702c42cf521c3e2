# patterns: kept composite, nested composite, outside composite, action on PATH
# shows: HELLO, RUNNER
# shows: data/fruit.txt has 3 lines
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: shout
        uses: ./.github/actions/shout
        env: {SLURM_ACTION_ALLOCATION: none}
        with: {who: runner}
      - run: echo "${{ steps.shout.outputs.greeting }}"
      - uses: org/tools/setup@v1
        env: {SLURM_ACTION_ALLOCATION: none}
      - env: {SLURM_ACTION_ALLOCATION: none}
        run: count-lines data/fruit.txt
