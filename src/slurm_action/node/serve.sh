# Part of an allocation's wrapper: once the nodes are ready, it runs the steps that runners hand over.
#
# A runner overwrites the file `request`, which was made in advance, with one of these lines:
#   ping TOKEN   answered in the record as ready=TOKEN, when no step is on its way out
#   step NAME    the private file NAME.step holds the path of the step's own wrapper, and its environment
#   end TOKEN    the allocation is revoked
# Steps run side by side. sa_steps has the pid of each one's wrapper, by the step's name.

sa_become_step() { # SCRIPT ARGUMENT...
  local sa_each sa_bash=$BASH
  trap - "${sa_signals[@]}"
  set +m
  for sa_each in $(compgen -A function); do export -nf "${sa_each?}"; done
  sa_export_entries
  exec "$sa_bash" "$@" </dev/null 4>&- 5<&- 6>&-
}

sa_read_step() { # FILE
  local entry
  sa_entries=()
  { IFS= read -r -d '' sa_script && while IFS= read -r -d '' entry; do sa_entries+=("$entry"); done; } <"$1"
  [ "${sa_entries[*]: -1}" = SA_END=1 ] && unset 'sa_entries[${#sa_entries[@]}-1]'
}

# Sets sa_runs to a copy of the step's wrapper on the node's own disk, or else to the wrapper itself.
# Fails while the filesystem is away, as bash would then fail to start it, and the node would be blamed.
sa_fetch_wrapper() { # NAME
  sa_runs=$sa_scratch/$1.step-wrapper.sh
  ! sa_tool cp -- "$sa_script" "$sa_runs" || return 0
  sa_runs=$sa_script
  sa_tool cat -- "$sa_script" >/dev/null || { sa_is_removed "$sa_script" && ((++misses > 3)); }
}

sa_start_step() { # NAME
  local file=$sa_attempt/$1.step sa_script sa_runs sa_entries misses=0 idle=0 each
  local deadline=$((SECONDS + sa_patience))
  if [ ${#sa_steps[@]} = 0 ]; then
    idle=$((SECONDS - sa_idle_since))
    sa_note free_at=
  else
    for each in "$1" "${!sa_steps[@]}"; do : >|"$sa_scratch/$each.overlapped"; done
  fi
  sa_kills_before[$1]=$(sa_count_oom_kills)
  if ! { sa_persist "$deadline" sa_read_step "$file" && sa_persist "$deadline" sa_fetch_wrapper "$1"; }; then
    sa_end_step "$1" "$sa_cannot_write"
    return
  fi
  sa_tool rm -f -- "$file"
  set -m # so that the step's SIGINT is not ignored
  (sa_become_step "$sa_runs" "$sa_scratch" "$idle" "${sa_kills_before[$1]}") &
  sa_steps[$1]=$! sa_folders[$1]=${sa_script%/*} sa_is_brisk=''
  set +m
  [ -z "$sa_ending" ] || kill -TERM "${sa_steps[$1]}"
}

sa_reap_steps() {
  local name
  for name in "${!sa_steps[@]}"; do
    if [ -z "${sa_codes[$name]}" ]; then
      ! kill -0 "${sa_steps[$name]}" || continue
      sa_wait_for "${sa_steps[$name]}"
      sa_codes[$name]=$sa_status sa_over_at[$name]=0
      # If the step's wrapper was killed, its lease's watcher needs this long to end the command.
      [ "${sa_codes[$name]}" -le 128 ] || sa_tool grep -qs '^exit=' "${sa_folders[$name]}/record" ||
        sa_over_at[$name]=$((SECONDS + sa_grace + 2))
    fi
    [ "$SECONDS" -lt "${sa_over_at[$name]}" ] || sa_end_step "$name" "${sa_codes[$name]}"
  done
} 2>/dev/null

sa_end_step() { # NAME EXIT_CODE
  local lines=("step_done=$1 $2")
  [ "$(sa_count_oom_kills)" = "${sa_kills_before[$1]}" ] || lines[0]+=' oom'
  unset "sa_steps[$1]" "sa_codes[$1]" "sa_over_at[$1]" "sa_folders[$1]" "sa_kills_before[$1]"
  sa_read_left_running "$1"
  [ -n "$sa_ending" ] || sa_note_left_running
  [ ${#sa_steps[@]} -gt 0 ] || lines+=("free_at=$SECONDS")
  printf '%s\n' "${lines[@]}" >>"$sa_scratch/notes"
  sa_unsent+=("${lines[@]}") sa_idle_since=$SECONDS sa_heard_at=$SECONDS
  sa_send_step_end
  sa_tool rm -f -- "$sa_scratch/$1".{step-wrapper.sh,overlapped,ending}
}

# A step that has ended or was cancelled must be gone before the next begins, as it would be on the runner.
sa_a_step_is_leaving() {
  local name order
  for name in "${!sa_steps[@]}"; do
    order=''
    read -r order <"${sa_folders[$name]}/revoked"
    [[ -z $order${sa_codes[$name]} && ! -e $sa_scratch/$name.ending ]] || return 0
  done
  return 1
} 2>/dev/null

# If a step's wrapper left no end in its own record, its runner waits for these lines. So they must arrive.
sa_send_step_end() {
  [ ${#sa_unsent[@]} = 0 ] || ! sa_write_record '' "${sa_unsent[@]}" || sa_unsent=()
} 2>/dev/null

# sa_left has an entry for each step that has left a process running: its mark, and its process groups.
sa_read_left_running() { # STEP...
  local name rest
  [ -s "$sa_scratch/left-running" ] || return 0
  while read -r name rest; do
    [[ " $* " != *" $name "* ]] || sa_left[$name]=$rest
  done <"$sa_scratch/left-running"
}

# A later step may need such a process, so nodes that are lost with one are not replaced.
sa_note_left_running() {
  [ "${!sa_left[*]}" = "$sa_left_noted" ] || sa_note "left_running=${!sa_left[*]}"
  sa_left_noted=${!sa_left[*]}
}

# A group that has ended is dropped, as its id may be used again.
sa_forget_ended() {
  local name mark group alive
  for name in "${!sa_left[@]}"; do
    mark=${sa_left[$name]%% *} alive=''
    for group in ${sa_left[$name]#"$mark"}; do
      ! sa_group_lives "$group" || alive+=" $group"
    done
    if [ -n "$alive" ] || sa_find_marked "$mark"; then sa_left[$name]=$mark$alive; else unset "sa_left[$name]"; fi
  done
} 2>/dev/null

# shellcheck disable=SC2086
sa_signal_left_running() { # SIGNAL
  local entry group
  for entry in "${sa_left[@]}"; do
    for group in ${entry#"${entry%% *}"}; do kill "-$1" -- "-$group"; done
    sa_signal_marked "$1" $entry
  done
} 2>/dev/null

sa_end_left_running() {
  sa_read_left_running "${!sa_steps[@]}"
  sa_forget_ended
  [ ${#sa_left[@]} -gt 0 ] || return 0
  sa_signal_left_running TERM
  sa_tool sleep 0.5
  sa_signal_left_running KILL
}

sa_forward() {
  local name
  sa_woken=1
  for name in "${!sa_steps[@]}"; do
    [ -n "${sa_codes[$name]}" ] || kill "-$1" "${sa_steps[$name]}" 2>/dev/null
  done
  [ "$1" = TERM ] || return 0
  sa_ending=1
  sa_end_left_running # now, as a KILL may come before the steps have ended
}

sa_take_order() {
  local kind name
  if [ -e "$sa_scratch/spent" ]; then
    [ ${#sa_steps[@]} -gt 0 ] || { sa_note lease=spent && sa_ending=1; }
  elif { read -r kind name <"$sa_attempt/request"; } 2>/dev/null && [ "$name" != "$sa_last_order" ]; then
    case $kind in
      step) sa_start_step "$name" ;;
      end) sa_note lease=revoked && sa_forward TERM ;;
      *)
        ! sa_a_step_is_leaving || return 0
        sa_persist $((SECONDS + sa_patience)) sa_write_record "ready=$name"
        ;;
    esac
    sa_last_order=$name sa_heard_at=$SECONDS
  elif [[ ${#sa_steps[@]} == 0 && $((SECONDS - sa_heard_at)) -gt $sa_idle_timeout ]]; then
    sa_note lease=idle
    sa_ending=1
  fi
}

# A signal ends the pause, and so does a step that is about to end, as the next one may follow at once.
sa_pause() {
  local seconds=1 quiet=$((SECONDS - sa_heard_at))
  if [[ $quiet -lt 3 && (${#sa_steps[@]} == 0 || -n $sa_is_brisk) ]]; then
    seconds=0.02
  elif [ "$quiet" -lt 60 ]; then
    seconds=0.1
    [ ${#sa_steps[@]} -gt 0 ] || seconds=0.03 # the next step waits for this pause, and an empty one takes 0.3 s
  fi
  read -r -t "$seconds" -u 6 &
  ! wait $! || sa_heard_at=$SECONDS sa_is_brisk=1
} 2>/dev/null

sa_serve() {
  sa_find_sites_changes <"$sa_code/sent"
  local -A sa_left sa_steps sa_folders sa_kills_before sa_codes sa_over_at
  local sa_last_order='' sa_idle_since=$SECONDS sa_heard_at=$SECONDS sa_ending='' sa_unsent=()
  local sa_left_noted='' sa_is_brisk='' looked_at=$SECONDS name
  for name in "${sa_signals[@]}"; do
    # shellcheck disable=SC2064
    trap "sa_forward $name" "$name"
  done
  sa_tool mkfifo "$sa_scratch/wake" && exec 6<>"$sa_scratch/wake" || exit "$sa_cannot_write"
  sa_note phase=run "ready_after=$SECONDS" "free_at=$SECONDS"
  while :; do
    sa_reap_steps
    sa_send_step_end
    [ -n "$sa_ending" ] || sa_take_order
    [[ -z $sa_ending || ${#sa_steps[@]} -gt 0 ]] || break
    # What has ended is noted only at the next look. If Slurm has ended it, sa_ending is set by then.
    if [[ -z $sa_ending && ${#sa_steps[@]} == 0 && $SECONDS -gt $((looked_at + 1)) ]]; then
      sa_note_left_running
      sa_forget_ended
      looked_at=$SECONDS
    fi
    sa_pause
  done
  sa_end_left_running
}

# From here on the server is the wrapper's command, and no runner has to renew the lease.
sa_after_stages() {
  [[ $sa_status == 0 && -e $sa_scratch/held && -z $sa_signalled ]] || return 0
  # allocate reads the log only until the nodes are ready, and has to see what setup masks.
  # The copier ends by itself, unless setup has left a process that holds its output. While the log cannot be
  # written, the copier holds output back, and the nodes are not ready.
  local deadline=$((SECONDS + 3))
  while kill -0 "$sa_copier" && [[ -z $sa_signalled && ($SECONDS -lt $deadline || -s $sa_scratch/is-holding) ]]; do
    sa_tool sleep 0.02
  done
  [ -z "$sa_signalled" ] || return 0
  echo "$sa_job" >|"$sa_scratch/job"
  set -m
  (set +m && sa_serve) &
  sa_command=$!
  set +m
  echo "$sa_command" >|"$sa_scratch/pid"
  sa_wait_for "$sa_command"
}
