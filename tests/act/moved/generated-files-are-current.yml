# patterns: git, continue-on-error
# fails: diff
# shows: the commit is checked out
# shows: +apple
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          test "$(git rev-parse HEAD)" = "$GITHUB_SHA" && echo the commit is checked out
          git rev-parse --show-toplevel
          git --no-pager log --format=%s
          git ls-files data
      - run: sort -r -o data/fruit.txt data/fruit.txt; sed -i '1i apple' data/old.txt; touch new.txt
      - id: diff
        continue-on-error: true
        run: |
          git status --porcelain
          git --no-pager diff --no-color
          sleep 0.5
          git diff --quiet
