name: Tools
description: Prints the version of these tools, from a file beside the action.
outputs:
  version:
    description: The version.
    value: ${{ steps.read.outputs.version }}
runs:
  using: composite
  steps:
    - id: read
      shell: bash
      run: echo "version=$(cat "$GITHUB_ACTION_PATH/VERSION")" | tee -a "$GITHUB_OUTPUT"
