# patterns: BASH_ENV, env bash script, sourced script, job env
# shows: == version 1.4.0 stable ==
# shows: == in a child ==
# shows: sh has no toolchain
on: push
jobs:
  ci:
    runs-on: self-hosted
    env: {BASH_ENV: scripts/functions.sh}
    steps:
      - uses: actions/checkout@v7
      - run: announce "$(scripts/version.sh "$TOOLCHAIN")"
      - shell: bash -c "source {0}"
        run: |
          printf '#!/usr/bin/env bash\nannounce in a child\n' >child.sh
          chmod +x child.sh
          ./child.sh
          bash child.sh
      - shell: sh
        run: echo "sh has ${TOOLCHAIN:-no toolchain}"
