# patterns: empty run, shell bash, shell sh
# shows: done
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - shell: bash
        run: ${{ vars.BEFORE }}
      - shell: sh
        run: ${{ vars.AFTER }}
      - run: "# nothing to do yet"
      - run: echo done
