# shellcheck shell=bash disable=SC2154
# Part of the wrapper: notes what the job was given, and what it used on this node. It starts no process.

# Sets sa_step_cgroup to the batch step's cgroup, and sa_cgroup to the whole job's, for a v1 controller
# or else in v2. Fails if the job has none.
sa_find_cgroup() { # CONTROLLER
  local controllers path
  sa_step_cgroup=''
  while IFS=: read -r _ controllers path; do
    [[ $path == */step_batch* ]] || continue
    [[ ,$controllers, != *,$1,* ]] || sa_step_cgroup=/sys/fs/cgroup/$1$path
    [ -n "$controllers$sa_step_cgroup" ] || sa_step_cgroup=/sys/fs/cgroup$path
  done </proc/self/cgroup
  sa_cgroup=${sa_step_cgroup%%/step_batch*}
  [ -n "$sa_cgroup" ]
}

# How many of the batch step's processes the kernel has killed for memory. Empty if it has no cgroup of its own.
sa_count_oom_kills() {
  local file key count sa_cgroup sa_step_cgroup
  sa_find_cgroup memory || return 0
  file=$sa_step_cgroup/memory.oom_control
  [ -e "$file" ] || file=$sa_step_cgroup/memory.events # its name in v2
  while read -r key count; do
    [ "$key" != oom_kill ] || echo "$count"
  done <"$file"
} 2>/dev/null

sa_note_usage() {
  local said="cpus:$SLURM_CPUS_ON_NODE" key value sa_cgroup sa_step_cgroup
  local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * ${SLURM_CPUS_ON_NODE:-0}))}
  [ "$megabytes" = 0 ] || said+=" memory_bytes:$((megabytes << 20))"
  value=${SLURM_GPUS##*:}
  said+=" gpus:${value:-$((${SLURM_GPUS_ON_NODE:-0} * ${SLURM_JOB_NUM_NODES:-1}))}"
  if [ "$sa_role" = step ]; then # the cgroup counts all the steps together
    sa_note "usage=$said"
    return
  fi
  if sa_find_cgroup memory; then
    { read -r value <"$sa_cgroup/memory.peak" || read -r value <"$sa_cgroup/memory.max_usage_in_bytes"; } &&
      said+=" peak_memory_bytes:$value"
  fi
  if ! sa_find_cgroup cpuacct; then
    :
  elif read -r value <"$sa_cgroup/cpuacct.usage"; then
    said+=" cpu_seconds:$((value / 1000000000))"
  elif read -r key value <"$sa_cgroup/cpu.stat" && [ "$key" = usage_usec ]; then
    said+=" cpu_seconds:$((value / 1000000))"
  fi
  sa_note "usage=$said"
} 2>/dev/null
