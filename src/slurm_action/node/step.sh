# shellcheck shell=bash disable=SC2034,SC2154
# Part of a step's wrapper. serve.sh starts it with these three arguments.
sa_holders_scratch=$1 sa_idle_before=$2 sa_oom_kills_before=$3

# What the step leaves running, such as a server, lives until the release. If it holds the output's pipe,
# the log ends after 5 s, as on GitHub's runner, and later output is thrown away.
sa_leave_running() {
  # shellcheck disable=SC2094 # opening it for writing too keeps the open from blocking
  exec 8<>"$sa_scratch/pipe" 9<"$sa_scratch/pipe" 8>&-
  sa_await_output 5
  (trap '' "${sa_signals[@]}" && PATH=$PATH:/usr/bin:/bin exec cat) <&9 &>/dev/null &
  sa_find_command
  for _ in 1 2 3 4; do # a helper that is on its way out is no server
    sa_group_lives "$sa_command" || sa_group_lives "$sa_stages" || sa_find_marked "$sa_mark" || return 0
    sa_tool sleep 0.05
  done
  echo "$sa_name $sa_mark $sa_stages $sa_command" >>"$sa_holders_scratch/left-running"
  [ ! -e "$sa_scratch/finish-output" ] || sa_note open_output=1
} 2>/dev/null

# Prints the allocation's Slurm steps whose srun ran on this node, and has gone.
sa_abandoned_slurm_steps() {
  local line host sa_fields pattern="^StepId=([0-9_]+\.[0-9]+) .* SrunHost:Pid=([^ .:]+)[^ :]*:([0-9]+)"
  read -r host </proc/sys/kernel/hostname
  while read -r line; do
    [[ $line =~ $pattern && ${BASH_REMATCH[2]} == "${host%%.*}" ]] || continue
    sa_read_process "${BASH_REMATCH[3]}" || echo "${BASH_REMATCH[1]}"
  done < <(sa_slurm 5 scontrol -o show step "$sa_job")
}

# An srun that was killed leaves its tasks on the nodes, and the next step's srun would wait for them.
sa_end_slurm_steps() {
  local steps deadline=$((SECONDS + sa_grace))
  [ "$sa_scheduler" != local ] || return 0
  while steps=$(sa_abandoned_slurm_steps) && [[ -n $steps && $SECONDS -lt $deadline ]]; do
    # shellcheck disable=SC2086
    sa_slurm 5 scancel --signal=KILL $steps
    sa_tool sleep 0.2
  done
}

# mpiexec exits before the srun that it started. Only with that srun's end does Slurm hear of a kill for memory.
sa_await_sruns() {
  local pid name deadline=$((SECONDS + 5))
  sa_find_marked "$sa_mark"
  for pid in "${sa_marked[@]}"; do
    while read -r name <"/proc/$pid/comm" && [[ $name == srun && $SECONDS -lt $deadline ]] && sa_read_process "$pid"; do
      sa_tool sleep 0.1
    done
  done
}

sa_close_step() {
  if [ -z "$sa_stays" ]; then
    [ -n "$sa_signalled" ] || sa_end_slurm_steps # a signal means that Slurm is ending the whole job
  elif [ "$sa_status" != 0 ] && [ "$sa_scheduler" != local ]; then
    [ "${SLURM_JOB_NUM_NODES:-1}" = 1 ] || sa_await_sruns
    sa_end_slurm_steps
  fi
  sa_note "idle_before=$sa_idle_before"
  # The allocation's last seconds were kept for teardown, and are of no use to another step.
  [[ $(<"$sa_scratch/notes") != *cut_short=time-limit* ]] || : >"$sa_holders_scratch/spent"
  [ "$(sa_count_oom_kills)" = "$sa_oom_kills_before" ] || sa_note out_of_memory=1
}
