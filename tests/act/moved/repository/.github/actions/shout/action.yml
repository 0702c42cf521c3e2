name: Shout
description: Calls another action, and gives its greeting in capitals.
inputs:
  who: {description: Whom to greet., required: true}
outputs:
  greeting:
    description: The greeting.
    value: ${{ steps.shout.outputs.greeting }}
runs:
  using: composite
  steps:
    - id: greet
      uses: ./.github/actions/greet
      with:
        who: ${{ inputs.who }}
    - id: shout
      shell: sh
      run: echo "greeting=$(echo '${{ steps.greet.outputs.greeting }}' | tr a-z A-Z)" >>"$GITHUB_OUTPUT"
