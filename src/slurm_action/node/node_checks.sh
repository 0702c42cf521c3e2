# shellcheck shell=bash disable=SC2154
# Part of stages.sh, for a job with a preflight: runs probe.sh on each of its nodes.

# How many GPUs the job has on all its nodes. No variable says so for every way of asking.
sa_count_gpus() {
  local said count=0 pattern='gpu(:[^:, ]+)?[:=]([0-9]+)(.*)'
  said=$(sa_slurm 30 scontrol -d show job "$sa_job")
  [[ $said =~ JOB_GRES=([^[:space:]]*) ]] && said=${BASH_REMATCH[1]} || said=gpu:${SLURM_GPUS##*:}
  while [[ $said =~ $pattern ]]; do
    count=$((count + BASH_REMATCH[2])) said=${BASH_REMATCH[3]}
  done
  echo "$count"
}

# Prints a line `probe=NODE CODE` for each node that answers.
sa_probe() { # NODES ARGUMENT...
  local probe=("$BASH" -c "$sa_probe_text" probe "$sa_timeout" "$sa_preflight_timeout") gpus answers status
  if [ "$1" = 1 ]; then
    "${probe[@]}" "$sa_node" "${sa_preflight[@]}" "${@:2}"
    return
  fi
  probe+=('' "${sa_preflight[@]}" "${@:2}")
  gpus=$(sa_count_gpus)
  # One task on each node, which gets all of that node's share, however the job lays out its own.
  unset SLURM_GPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_NTASKS_PER_GPU SLURM_GPU_BIND SLURM_TRES_BIND \
    SLURM_DISTRIBUTION SLURM_HOSTFILE SLURM_CPUS_PER_GPU
  set -- "$sa_timeout" --foreground -k 5 $((sa_preflight_timeout + 30)) \
    srun --nodes="$1" --ntasks="$1" --ntasks-per-node=1 --whole --export=ALL --mpi=none \
    --kill-on-bad-exit=0 --wait=0 --input=none
  # A step gets every GPU only if it asks for their total, and without --overlap.
  # It cannot start while a step from setup holds the nodes, and then one that overlaps has to do.
  if [ "$gpus" -gt 0 ]; then
    answers=$(unset SLURM_GPUS_PER_NODE SLURM_GPUS_PER_SOCKET SLURM_OVERLAP &&
      "$@" --gpus="$gpus" --immediate=10 "${probe[@]}")
    status=$?
    if [ -n "$answers" ] || [ "$status" != 1 ]; then
      printf '%s\n' "$answers"
      return "$status"
    fi
  fi
  "$@" --overlap "${probe[@]}"
}

# Notes each node's answer under KEY. Fails with a node's code unless all of them passed.
sa_check_nodes() { # KEY ARGUMENT...
  local count=1 passed=0 code=1 answers line pattern='probe=([^ ]+) ([0-9]+)$'
  [ "$sa_scheduler" = local ] || count=${SLURM_JOB_NUM_NODES:-1}
  answers=$(sa_probe "$count" "${@:2}")
  sa_note "launcher=$?"
  while IFS= read -r line; do
    [[ $line =~ $pattern ]] || continue
    sa_note "$1=${BASH_REMATCH[1]} ${BASH_REMATCH[2]}"
    if [ "${BASH_REMATCH[2]}" = 0 ]; then passed=$((passed + 1)); else code=${BASH_REMATCH[2]}; fi
  done < <(printf '%s\n' "$answers") # before bash 5.1, <<< needs room in the temporary folder
  [ "$passed" -ge "$count" ] || return "$code"
}
