# patterns: GITHUB_PATH, PATH order
# shows: sort from one
# shows: sort from two
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          for name in one two; do
            mkdir -p tools/$name
            printf '#!/bin/sh\necho sort from %s\n' $name >tools/$name/sort
            chmod +x tools/$name/sort
          done
          echo "$GITHUB_WORKSPACE/tools/one" >>"$GITHUB_PATH"
      - run: sort data/fruit.txt; echo "${{ github.workspace }}/tools/two" >>"$GITHUB_PATH"
      - run: sort data/fruit.txt; rm -r tools
      - run: sort data/fruit.txt
