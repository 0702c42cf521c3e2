name: Set the tools up
description: Calls a script that the actions share, and puts its own folder on the PATH.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        "$GITHUB_ACTION_PATH/../shared.sh" "the variable"
        ${{ github.action_path }}/../shared.sh "the expression"
        echo "$GITHUB_ACTION_PATH" >>"$GITHUB_PATH"
