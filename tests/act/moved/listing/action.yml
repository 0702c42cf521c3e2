name: List the workspace
description: Prints each path in the runner's workspace, with its kind and what it holds.
inputs:
  workspace:
    description: A pattern for the workspace's path on either side, which is left out of digests.
runs: {using: node20, main: index.js}
