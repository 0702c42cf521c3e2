# Part of a step's wrapper. serve.sh starts it with these three arguments.
sa_holders_scratch=$1 sa_idle_before=$2 sa_oom_kills_before=$3 sa_stays=1

sa_has_overlapped() { [ -e "$sa_holders_scratch/$sa_name.overlapped" ]; }

sa_find_job() {
  ! sa_has_overlapped || sa_share_nodes
  sa_identify && read -r sa_job <"$sa_holders_scratch/job"
}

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

sa_wind_down() {
  : >|"$sa_holders_scratch/$sa_name.ending"
  echo 1<>"$sa_holders_scratch/wake"
  sa_note_usage # only what was given, since the cgroup counts all the steps together
  if sa_was_told_to_end; then
    sa_stays=''
    sa_end_stragglers
    [ -n "$sa_signalled" ] || sa_end_abandoned_tasks # a signal means that Slurm is ending the whole job
  elif [ "$sa_status" != 0 ]; then
    sa_await_launchers
    sa_end_abandoned_tasks
  fi
  sa_note "idle_before=$sa_idle_before"
  # The allocation's last seconds were kept for teardown, and are of no use to another step.
  [[ $(<"$sa_scratch/notes") != *cut_short=time-limit* ]] || : >"$sa_holders_scratch/spent"
  if sa_has_overlapped; then
    sa_note overlapped=1
    [ "$sa_status" != 0 ] || return 0 # a kill for memory was another step's
  fi
  [ "$(sa_count_oom_kills)" = "$sa_oom_kills_before" ] || sa_note out_of_memory=1
} 2>/dev/null

sa_close_output() { if [ -n "$sa_stays" ]; then sa_leave_running; else sa_await_output 5; fi; }
sa_after_killed_wrapper() { sa_end_abandoned_tasks; }
