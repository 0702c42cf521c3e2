# Part of the wrapper: ends a job whose runner has gone, or has told it to end.

sa_folder_is_removed() { sa_is_removed "$sa_wrapper"; }

# For a job that may have outlasted its run in the queue. A runner that lives answers the knock by renewing
# its lease. Once the claim is taken there is nothing to wait for. Fails if neither happens.
sa_await_runner() {
  local before lease deadline=$((SECONDS + sa_knock_seconds))
  read -r before <"$sa_folder/lease"
  printf '%-20s\n' "$sa_job" 1<>"$sa_attempt/knock"
  until [ -e "$sa_attempt/claim" ] || { read -r lease <"$sa_folder/lease" && [ "$lease" != "$before" ]; }; do
    if [ "$SECONDS" -gt "$deadline" ]; then
      printf '%-20s\n' unanswered 1<>"$sa_attempt/knock"
      return 1
    fi
    sa_tool sleep 0.1
  done
  return 0
} 2>/dev/null

# Counts its own sleeps while the runner's lease stands still, and so compares no clocks.
# The pulse tells the runner that the job lives while Slurm is silent.
sa_watch_lease() {
  local lease last order still=0 away=0 missing=0 pulse=0 why=''
  trap '' "${sa_signals[@]}"
  until [ -n "$why" ]; do
    read -r -t "$sa_tick" -u 5
    echo $((pulse += 1)) 1<>"$sa_attempt/pulse"
    order=''
    if read -r lease <"$sa_folder/lease" && { read -r order || :; } <"$sa_attempt/revoked"; then
      if [ "$lease" = "$last" ]; then still=$((still + sa_tick)); else still=0 last=$lease; fi
      away=0 missing=0
    else
      away=$((away + sa_tick)) still=0
      if sa_folder_is_removed; then missing=$((missing + 1)); else missing=0; fi
    fi
    [ ! -e "$sa_scratch/held" ] || still=0 # an allocation has no runner between its steps
    [ "$still" -lt "$sa_orphan_timeout" ] || why=expired
    [ "$away" -lt "$sa_orphan_timeout" ] || [ "$away" -lt "$sa_patience" ] || why=unreachable
    [ "$missing" -lt 3 ] || why=removed
    [ -z "$order" ] || why=revoked
    kill -0 $$ || why=killed
  done
  sa_note "lease=$why"
  sa_signal_all TERM
  sa_tool sleep "$sa_grace"
  sa_signal_all KILL
  ! kill -0 $$ || return
  sa_kill_marked "$sa_mark"
  sa_after_killed_wrapper
  sa_remove_scratch
} >/dev/null 2>&1
