# shellcheck shell=bash
# Sourced by the launcher, and on a login node over SSH.

# Prints the interpreter's real path. A shim such as pyenv's would change the job's PATH.
sa_usable_python() {
  "$1" -E -S -c 'import sys; sys.version_info < (3, 9) and sys.exit(1); print(sys.executable)' 2>/dev/null </dev/null
}

# Prints the Python to use, or else what is wrong.
sa_find_python() {
  local minor
  if [ -n "$1" ]; then
    sa_usable_python "$1" && return
    echo "'$1' is not a working Python 3.9 or newer. Correct the python input, or SLURM_ACTION_PYTHON."
    return 1
  fi
  sa_usable_python python3 && return
  for ((minor = 30; minor >= 9; minor--)); do
    type -P "python3.$minor" >/dev/null && sa_usable_python "python3.$minor" && return
  done
  echo "There is no Python 3.9 or newer on the PATH. Name one in the python input, or in SLURM_ACTION_PYTHON."
  return 1
}
