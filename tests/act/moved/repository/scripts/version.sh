#!/usr/bin/env bash
set -euo pipefail
parts=(version "$(cat "$(dirname "$0")/../VERSION")" "$@")
echo "${parts[*]}"
