# shellcheck shell=bash disable=SC2154
# Part of a step's wrapper. serve.sh starts it with these three arguments.
sa_holders_scratch=$1 sa_idle_before=$2 sa_oom_kills_before=$3

# What the step leaves running, such as a server, lives until the release. It may hold the output's pipe,
# so the log ends when that has been empty for a moment, and later output is thrown away.
sa_leave_running() {
  local empty=0 deadline=$((SECONDS + 5))
  sa_find_command
  printf '%s\n' "$sa_stages" ${sa_command:+"$sa_command"} >>"$sa_holders_scratch/groups"
  # shellcheck disable=SC2094 # opening it for writing too keeps the open from blocking
  exec 8<>"$sa_scratch/pipe" 9<"$sa_scratch/pipe" 8>&-
  while kill -0 "$sa_copier" && [ "$empty" -lt 30 ] && [ "$SECONDS" -lt "$deadline" ]; do
    read -r -t 0 <&9 || empty=$((empty + 1))
    sa_tool sleep 0.005
  done
  sa_await_output 0
  (trap '' "${sa_signals[@]}" && PATH=$PATH:/usr/bin:/bin exec cat) <&9 &>/dev/null &
} 2>/dev/null

sa_note_step() {
  sa_note "idle_before=$sa_idle_before"
  # The allocation's last seconds were kept for teardown, and are of no use to another step.
  [[ $(<"$sa_scratch/notes") != *cut_short=time-limit* ]] || : >"$sa_holders_scratch/spent"
  [ "$(sa_count_oom_kills)" = "$sa_oom_kills_before" ] || sa_note out_of_memory=1
}
