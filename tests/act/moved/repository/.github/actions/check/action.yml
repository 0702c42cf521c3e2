name: Check
description: Fails part of the way through, and cleans up.
runs:
  using: composite
  steps:
    - shell: bash
      run: touch lock; echo checking; sleep 0.5; exit 4
    - shell: bash
      run: echo not reached
    - if: always()
      shell: bash
      run: rm lock; echo unlocked
