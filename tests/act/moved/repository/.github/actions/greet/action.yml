name: Greet
description: Makes a greeting.
inputs:
  who: {description: Whom to greet., default: world}
outputs:
  greeting:
    description: The greeting.
    value: ${{ steps.greet.outputs.greeting }}
runs:
  using: composite
  steps:
    - id: greet
      shell: bash
      env:
        WHO: ${{ inputs.who }}
      run: echo "greeting=$(cat "$GITHUB_ACTION_PATH/word.txt"), $WHO" | tee -a "$GITHUB_OUTPUT"
