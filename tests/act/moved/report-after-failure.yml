# patterns: summary, if failure, files from steps, GITHUB_ENV, warning
# fails: test
# shows: test.log holds 1 of 3 failed
# shows: stage test
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: test
        run: |
          echo "1 of 3 failed" | tee test.log
          echo STAGE=test >>"$GITHUB_ENV"
          printf '| test | result |\n|---|---|\n| sum | failed |\n' >>"$GITHUB_STEP_SUMMARY"
          echo "::error file=src/sum.c,line=1,title=sum::expected 5"
          sleep 0.5
          exit 1
      - if: failure()
        uses: ./.github/actions/show
        with: {paths: test.log}
      - if: failure()
        run: echo "stage $STAGE"; echo "See test.log" >>"$GITHUB_STEP_SUMMARY"
