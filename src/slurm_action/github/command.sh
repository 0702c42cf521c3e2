# shellcheck shell=bash
# Each program that an allocation puts on the PATH is this script, after the sa_* settings. See commands.py.
# Every call of bash in the workflow job comes here, so it starts no other process.
# bash -p runs it: that reads no BASH_ENV and takes no function or option from the environment.
: "${sa_allocation?}" "${sa_shells?}" "${sa_step_files?}" "${sa_runner?}" "${sa_seen?}" "${sa_python?}" "${sa_program?}"
sa_name=${0##*/}

# Whatever runs next has the PATH that it would have had without us.
sa_path=:$PATH:
sa_path=${sa_path//":$sa_shells:"/:} sa_path=${sa_path#:}
PATH=${sa_path%:}

# bash has replaced the values of SHELLOPTS and BASHOPTS with its own. sa_options gets the caller's.
sa_options=()
if compgen -e SHELLOPTS || compgen -e BASHOPTS; then
  export -n SHELLOPTS BASHOPTS
  while IFS= read -r -d '' sa_each; do
    case $sa_each in SHELLOPTS=* | BASHOPTS=*) sa_options+=("$sa_each") ;; esac
  done </proc/$$/environ
fi &>/dev/null

sa_pass_through() { # PROGRAM ARGUMENT...
  local sa_file=$1 sa_rest=$PATH: sa_folder
  while [[ $1 != */* ]]; do
    [ -n "$sa_rest" ] || { echo "$1: command not found" >&2 && exit 127; }
    sa_folder=${sa_rest%%:*} sa_rest=${sa_rest#*:}
    sa_file=${sa_folder:-.}/$1
    [[ ! -f $sa_file || ! -x $sa_file || $sa_file -ef $sa_shells/$1 ]] || break
  done
  [ ${#sa_options[@]} = 0 ] || exec /usr/bin/env "${sa_options[@]}" "$sa_file" "${@:2}"
  exec -a "$1" "$sa_file" "${@:2}"
}

# These variables are for the step's own shell. util/process.py gives them their names back.
sa_start_action() { # ARGUMENT...
  [ -z "${BASH_ENV+set}" ] || sa_options+=("BASH_ENV=$BASH_ENV")
  unset BASH_ENV
  for sa_each in "${sa_options[@]}"; do export "_SLURM_ACTION_ASIDE_$sa_each"; done
  SLURM_ACTION_PYTHON=$sa_python exec "${sa_program[@]}" "$@"
}

# Sets sa_step to the file in which the runner has put a step's text. It can be part of a word, as in
# pwsh -command ". 'FILE'". GitHub's runner names it by a UUID, and act has a folder for such files alone.
sa_find_step() { # ARGUMENT...
  for sa_each; do
    [[ -n $sa_step_files && $sa_each == *"$sa_step_files"/* ]] || continue
    sa_each=${sa_each#*"$sa_step_files"/}
    sa_each=${sa_each%%[!A-Za-z0-9_.-]*} sa_step=$sa_step_files/$sa_each
    [[ ! -f $sa_step || (-z $ACT && $sa_each != ????????-????-????-????-????????????*) ]] || return 0
  done
  return 1
}

sa_note_step() { printf '%s\n' "$1 ${sa_step##*/}" >>"$sa_seen"; } 2>/dev/null # WHERE

# Under act, enter leaves this variable out of GITHUB_ENV. See Reporter._hand_on.
if [[ -z $SLURM_ACTION_ALLOCATION && ($PPID == "$sa_runner" || $sa_name == slurm-*) && -d $sa_shells ]]; then
  export SLURM_ACTION_ALLOCATION=$sa_allocation
fi

case $sa_name in
  slurm-action) sa_start_action "$@" ;;
  slurm-shell)
    sa_words=("$@")
    if [[ $SLURM_ACTION_ALLOCATION == [Nn][Oo][Nn][Ee] ]]; then
      ! sa_find_step "$@" || sa_note_step kept
      [ $# -gt 1 ] || set -- bash --noprofile --norc -eo pipefail "$@"
      sa_pass_through "$@"
    fi
    ! sa_find_step "$@" || sa_note_step sent
    ;;
  *)
    # Only the runner itself starts a step. The variable marks the steps of action.yml.
    if [[ $PPID != "$sa_runner" || -n ${_SLURM_ACTION_INPUT_PYTHON+set} ]] || ! sa_find_step "$@"; then
      sa_pass_through "$sa_name" "$@"
    elif [[ $SLURM_ACTION_ALLOCATION == [Nn][Oo][Nn][Ee] ]]; then
      sa_note_step kept
      sa_pass_through "$sa_name" "$@"
    fi
    sa_note_step sent
    sa_words=("$sa_name" "$@")
    export _SLURM_ACTION_MOVED_STEP=$sa_step
    ;;
esac
sa_start_action shell "${sa_words[@]}"
