name: Install
description: Installs a program in the workspace, for later steps.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        mkdir -p vendor/bin
        printf '#!/bin/sh\necho linter 3.1\n' >vendor/bin/linter
        chmod +x vendor/bin/linter
        echo "$PWD/vendor/bin" >>"$GITHUB_PATH"
        echo LINTER_STYLE=strict >>"$GITHUB_ENV"
