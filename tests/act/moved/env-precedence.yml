# patterns: workflow env, job env, step env, GITHUB_ENV
# shows: 1 gcc -O2
# shows: 2 clang -O3
# shows: 3 gcc -O3 true push
on: push
env: {CC: cc, CFLAGS: -O2}
jobs:
  ci:
    runs-on: self-hosted
    env: {CC: gcc}
    steps:
      - uses: actions/checkout@v7
      - run: |
          echo "1 $CC $CFLAGS"
          echo CFLAGS=-O3 >>"$GITHUB_ENV"
          export NOT_KEPT=yes
      - env: {CC: clang}
        run: echo "2 $CC $CFLAGS"
      - run: |
          echo "3 $CC ${{ env.CFLAGS }} $CI $GITHUB_EVENT_NAME"
          echo "${NOT_KEPT-unset} $GITHUB_REPOSITORY $GITHUB_REF_NAME $GITHUB_JOB $RUNNER_OS"
          cat "$GITHUB_EVENT_PATH"
