# shellcheck shell=bash disable=SC1091,SC2154
# Setup, preflight, then the command: in one shell, so that what setup exports reaches the others.
# Setup may change PATH, IFS or the shell's options, so only builtins are used after it.
source "$1/settings.sh"
sa_node=$2
sa_timeout=$(PATH=$PATH:/usr/bin:/bin type -P timeout)
set --

sa_note() { printf '%s\n' "$@" >>"$sa_attempt/record"; } 2>/dev/null

# Prints a line `probe=NODE CODE` for each node that answers.
sa_probe() {
  local probe=("$BASH" -c "$(<"$sa_folder/code/probe.sh")" probe "$sa_timeout" "$sa_preflight_timeout")
  if [ "$1" = 1 ]; then
    "${probe[@]}" "$sa_node" "${sa_preflight[@]}"
    return
  fi
  # One task on each node, which gets all of that node's share, however the job lays out its own.
  unset SLURM_GPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_NTASKS_PER_GPU SLURM_GPU_BIND SLURM_TRES_BIND \
    SLURM_DISTRIBUTION SLURM_HOSTFILE
  "$sa_timeout" --foreground -k 5 $((sa_preflight_timeout + 30)) \
    srun --nodes="$1" --ntasks="$1" --ntasks-per-node=1 --overlap --whole --export=ALL --mpi=none \
    --kill-on-bad-exit=0 --wait=0 --input=none "${probe[@]}" '' "${sa_preflight[@]}"
}

sa_check_nodes() {
  local count=1 passed=0 code=1 answers line pattern='probe=([^ ]+) ([0-9]+)$'
  [ "$sa_scheduler" = local ] || count=${SLURM_JOB_NUM_NODES:-1}
  answers=$(sa_probe "$count")
  sa_note "launcher=$?"
  while IFS= read -r line; do
    [[ $line =~ $pattern ]] || continue
    sa_note "probe=${BASH_REMATCH[1]} ${BASH_REMATCH[2]}"
    if [ "${BASH_REMATCH[2]}" = 0 ]; then passed=$((passed + 1)); else code=${BASH_REMATCH[2]}; fi
  done < <(printf '%s\n' "$answers") # before bash 5.1, <<< needs room in the temporary folder
  [ "$passed" -ge "$count" ] || exit "$code"
}

# Slurm itself would carry on in the temporary folder.
if ! cd -- "$sa_workdir"; then
  sa_note no_workdir=1
  exit 1
fi
export SLURM_ACTION_ATTEMPT=$sa_number
for sa_each in "${sa_github_files[@]}"; do
  export "$sa_each=$sa_attempt/github/$sa_each"
done

sa_note phase=setup
if [ -e "$sa_folder/code/setup.sh" ]; then
  set -e
  source "$sa_folder/code/setup.sh"
  { set +eux; } 2>/dev/null
  trap - ERR
fi

if [ ${#sa_preflight[@]} -gt 0 ]; then
  sa_note phase=preflight
  sa_check_nodes
fi

sa_note phase=run
trap : HUP INT QUIT TERM USR1 USR2 # the command gets these too: outlive it
{
  (echo "$BASHPID" >|"$sa_attempt/pid"; exec "${sa_command[@]}" 2>&9 9>&-)
} 9>&2 2>/dev/null # bash would report a crash by this script's line
sa_code=$?
sa_note "command=$sa_code"
exit "$sa_code"
