name: Package
description: Turns a file into a program on the PATH, and deletes the file.
inputs:
  file: {description: The file., required: true}
outputs:
  size: {description: The file's size.}
runs: {using: node20, main: index.js}
