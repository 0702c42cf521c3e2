#!/usr/bin/env bash
echo "shared script $(cat "$(dirname "$0")/VERSION"), called through $1"
