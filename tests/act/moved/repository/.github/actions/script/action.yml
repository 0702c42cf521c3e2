name: Script
description: Runs JavaScript text, as actions/github-script does, with `fs` and `env` in scope.
inputs:
  script: {description: The text., required: true}
runs: {using: node20, main: index.js}
