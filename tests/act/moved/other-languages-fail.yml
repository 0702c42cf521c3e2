# patterns: python3 -u, perl, node, if always, outputs
# fails: python, perl, node
# shows: python counted 3
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: python
        shell: python3 -u {0}
        run: |
          import os, sys, time
          with open(os.environ["GITHUB_OUTPUT"], "a") as file:
              print(f"count={len(open('data/fruit.txt').readlines())}", file=file)
          time.sleep(0.5)
          sys.exit(2)
      - id: perl
        if: always()
        shell: perl {0}
        run: sleep 1; exit 78;
      - id: node
        if: always()
        shell: node {0}
        run: setTimeout(() => process.exit(77), 500);
      - if: always()
        run: echo "python counted ${{ steps.python.outputs.count }}"
