name: upload-artifact stand-in
description: Uploads one folder to act's artifact server, with no network.
inputs:
  name: { description: The artifact's name. }
  path: { description: The folder. }
  retention-days: { description: Printed only. }
  if-no-files-found: { description: Ignored. }
runs:
  using: node20
  main: index.js
