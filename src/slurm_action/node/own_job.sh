# Part of the wrapper: what a job of its own does around stages.sh. serve.sh and step.sh replace some of this.

# A filter in the background, as in `exec > >(ts)`, gets as long to finish as on GitHub's runner.
sa_await_filters() {
  local deadline=$((SECONDS + 5))
  while sa_signal_all 0 && kill -0 "$sa_copier" && [ -z "$sa_signalled" ]; do
    [ "$SECONDS" -lt "$deadline" ] || { sa_note open_output=1 && return; }
    sa_tool sleep 0.05
  done
} 2>/dev/null

# A `tee` gets a moment to flush. What is left after that is ended, as Slurm would.
sa_end_stragglers() {
  for _ in 1 2 3 4; do
    sa_signal_all 0 || break
    sa_tool sleep 0.05
  done
  sa_signal_all 0 || sa_find_marked "$sa_mark" || return 0
  sa_signal_all TERM
  sa_tool sleep 0.05
  sa_signal_all KILL
  sa_kill_marked "$sa_mark"
}

sa_find_job() { sa_identify; }
sa_after_stages() { :; }

sa_wind_down() {
  sa_note_usage used
  sa_was_told_to_end || sa_await_filters
  sa_end_stragglers
}

sa_close_output() { sa_await_output 5; }
sa_after_killed_wrapper() { :; }
