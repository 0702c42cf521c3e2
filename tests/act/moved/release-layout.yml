# patterns: links, renames, modes, names with spaces
# shows: current/read me.txt holds a name with a space
# shows: releases/v 2
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          mkdir releases
          mv data "releases/v 1"
          ln -s "releases/v 1" current
          ln -s not-built-yet next
          chmod -x scripts/version.sh
      - uses: ./.github/actions/show
        with: {paths: current/read me.txt}
      - uses: ./.github/actions/script
        with:
          script: |
            fs.renameSync("releases/v 1", "releases/v 2");
            fs.unlinkSync("current");
            fs.symlinkSync("releases/v 2", "current");
            fs.chmodSync("current/fruit.txt", 0o755);
      - run: |
          readlink current
          test -x current/fruit.txt
          rm next && cp current/old.txt next
          ln -sf current/fruit.txt VERSION
