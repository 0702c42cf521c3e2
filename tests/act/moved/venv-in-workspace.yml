# patterns: venv, shell python, GITHUB_PATH
# shows: 42 from WORKSPACE/.venv
on: push
jobs:
  ci:
    runs-on: self-hosted
    env: {PYTHONDONTWRITEBYTECODE: "1"}
    steps:
      - uses: actions/checkout@v7
      - run: |
          python3 -m venv --without-pip .venv
          echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
      - run: echo 'ANSWER = 42' >"$(python -c 'import site; print(site.getsitepackages()[0])')/installed.py"
      - shell: python
        run: |
          import installed, sys
          print(installed.ANSWER, "from", sys.prefix)
      - run: source .venv/bin/activate; echo "$VIRTUAL_ENV"
