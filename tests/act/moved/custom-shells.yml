# patterns: workflow defaults, job defaults, bash with -x, sourced script, python3 -u, perl, node
# shows: + wc -l fruit.txt
# shows: sourced by bash
# shows: python is unbuffered: True
# shows: perl read pear
# shows: node read fig
on: push
defaults:
  run:
    shell: bash -euxo pipefail {0}
jobs:
  ci:
    runs-on: self-hosted
    defaults:
      run:
        working-directory: data
    steps:
      - uses: actions/checkout@v7
      - run: wc -l fruit.txt
      - shell: bash -c "source {0}"
        run: |
          echo "sourced by ${0##*/}"
          return 0
      - shell: python3 -u {0}
        run: |
          import os, sys
          print("python is unbuffered:", sys.stdout.write_through)
          with open(os.environ["GITHUB_ENV"], "a") as file:
              print("LIST=fruit.txt", file=file)
      - shell: perl {0}
        run: |
          open my $file, "<", $ENV{LIST} or die $!;
          print "perl read ", scalar <$file>;
      - shell: node {0}
        run: console.log("node read", require("fs").readFileSync(process.env.LIST, "utf8").split("\n")[2]);
