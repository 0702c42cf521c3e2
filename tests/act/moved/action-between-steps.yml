# patterns: JavaScript action, files from actions, GITHUB_PATH
# shows: packaged one
# shows: packaged two
# shows: the action called bash on the runner
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: echo one >input.txt
      - uses: ./.github/actions/package
        with: {file: input.txt}
      - run: packaged; test ! -e input.txt; echo two >input.txt
      - uses: ./.github/actions/package
        with: {file: input.txt}
      - run: packaged; test ! -e input.txt
