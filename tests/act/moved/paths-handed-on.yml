# patterns: paths in env, paths in outputs, paths in text, python3 -u
# shows: WORKSPACE/out/report.txt holds from python
# shows: TEMP/cache/key holds abc
# shows: WORKSPACE/data:WORKSPACE/src
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          mkdir -p out "$RUNNER_TEMP/cache"
          echo abc >"$RUNNER_TEMP/cache/key"
          echo "OUT=$PWD/out" >>"$GITHUB_ENV"
          echo "CACHE=$RUNNER_TEMP/cache" >>"$GITHUB_ENV"
      - shell: python3 -u {0}
        env:
          SEARCH: ${{ github.workspace }}/data:${{ github.workspace }}/src
        run: |
          import os, pathlib
          pathlib.Path("${{ env.OUT }}/report.txt").write_text("from python")
          print(os.environ["SEARCH"])
          assert all(map(os.path.isdir, os.environ["SEARCH"].split(":")))
      - uses: ./.github/actions/show
        with:
          paths: |
            ${{ env.OUT }}/report.txt
            ${{ env.CACHE }}/key
