# patterns: temp working-directory, temp files from steps, make
# shows: 2 + 3 = 5
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: mkdir "$RUNNER_TEMP/build" && cp -r Makefile src "$RUNNER_TEMP/build"
      - working-directory: ${{ runner.temp }}/build
        run: make
      - working-directory: ${{ runner.temp }}
        run: build/out/sum | tee "$GITHUB_WORKSPACE/result.txt"
