# patterns: no shell, shell bash, shell sh, login shell, bash without -e, pipe with pipefail, pipe without pipefail, continue-on-error
# fails: pipefail
# shows: past the pipe
# shows: sh is not bash, after a failure
# shows: a login shell
# shows: past false
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          false | cat
          echo past the pipe
          echo "flags $-"
      - id: pipefail
        shell: bash
        continue-on-error: true
        run: |
          sleep 0.5
          false | cat
          echo not reached
      - shell: sh
        run: |
          echo "sh is ${BASH_VERSION:-not bash}, after a ${{ steps.pipefail.outcome }}"
          echo "flags $-"
      - shell: bash -el {0}
        run: shopt -q login_shell && echo a login shell
      - shell: bash {0}
        run: |
          false
          echo past false
