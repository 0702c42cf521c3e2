# patterns: make, files from actions, job env
# shows: make: 'out/sum' is up to date.
# shows: 2 + 3 = 6
on: push
jobs:
  ci:
    runs-on: self-hosted
    env: {CC: gcc, CFLAGS: -O2 -Wall}
    steps:
      - uses: actions/checkout@v7
      - run: make -j2
      - run: make
      - uses: ./.github/actions/script
        with:
          script: fs.writeFileSync("src/sum.c", "int sum(int a, int b) { return a * b; }\n");
      - run: make check
      - run: make clean
