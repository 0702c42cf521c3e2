# patterns: workflow defaults, job defaults, shell sh
# shows: main.c sum.c
# shows: in WORKSPACE/data
# shows: in WORKSPACE
on: push
defaults:
  run:
    working-directory: data
jobs:
  ci:
    runs-on: self-hosted
    defaults:
      run:
        shell: sh
        working-directory: src
    steps:
      - uses: actions/checkout@v7
      - run: echo *; cd ..
      - working-directory: ./data
        run: echo "in $PWD"
      - working-directory: ${{ github.workspace }}
        run: echo "in $PWD"
