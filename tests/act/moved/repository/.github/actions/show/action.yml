name: Show
description: Prints files.
inputs:
  paths: {description: One path on each line., required: true}
runs: {using: node20, main: index.js}
