# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Part of an allocation's wrapper: once the nodes are ready, it runs the steps that runners hand over.
#
# A runner overwrites the file `request`, which was made in advance, with one of these lines:
#   ping TOKEN   answered in the record as ready=TOKEN, when no step is running
#   step NAME    the private file NAME.step holds the path of the step's own wrapper, and its environment
#   end TOKEN    the allocation is revoked

# What Slurm and the node's prolog have added to this job's environment. Each step gets that too,
# and nothing else of it.
sa_find_added_variables() {
  sa_added=()
  for sa_each in $(compgen -e); do
    export -n "${sa_each?}"
    case $sa_each in
      *_VISIBLE_DEVICES | GPU_DEVICE_ORDINAL | ZE_AFFINITY_MASK | HOSTNAME) [ "$sa_scheduler" != local ] || continue ;;
      TMPDIR) [ "$TMPDIR" != "$sa_given_tmpdir" ] || continue ;;
      *) [[ " $sa_given_names " != *" $sa_each "* ]] || continue ;;
    esac
    sa_added+=("$sa_each=${!sa_each}")
  done
}

# Becomes the step's wrapper. `env -i NAME=VALUE` would show the values to every user of the node.
sa_become_step() { # SCRIPT ARGUMENT...
  local sa_each sa_bash=$BASH
  trap - "${sa_signals[@]}"
  set +m
  for sa_each in $(compgen -A function); do export -nf "${sa_each?}"; done
  for sa_each in "${sa_entries[@]}" "${sa_added[@]}"; do
    if [[ $sa_each =~ ^BASH_FUNC_([[:alnum:]_:.-]+)(%%|\(\))=(\(\)\ \{.*) ]]; then # such as module
      sa_each=${BASH_REMATCH[1]}
      eval "$sa_each ${BASH_REMATCH[3]}" && builtin export -f "${sa_each?}"
    else
      builtin export "${sa_each?}"
    fi
  done 2>/dev/null
  exec "$sa_bash" "$@" </dev/null 4>&- 5<&-
}

sa_read_step() { # FILE
  local entry
  sa_entries=()
  { IFS= read -r -d '' sa_script && while IFS= read -r -d '' entry; do sa_entries+=("$entry"); done; } <"$1"
  [ "${sa_entries[*]: -1}" = SA_END=1 ] && unset 'sa_entries[${#sa_entries[@]}-1]'
}

# Sets sa_runs to a copy of the step's wrapper on the node's own disk, or else to the wrapper itself.
# Fails while the filesystem is away, as bash would then fail to start it, and the node would be blamed.
sa_fetch_wrapper() {
  sa_runs=$sa_scratch/step-wrapper.sh
  ! sa_tool cp -- "$sa_script" "$sa_runs" || return 0
  sa_runs=$sa_script
  sa_tool cat -- "$sa_script" >/dev/null || { sa_is_removed "$sa_script" && ((++misses > 3)); }
}

sa_run_step() { # NAME IDLE_SECONDS
  local file=$sa_attempt/$1.step sa_script sa_runs sa_entries kills misses=0 status=$sa_cannot_write
  local deadline=$((SECONDS + sa_patience))
  sa_note free_at=
  kills=$(sa_count_oom_kills)
  if sa_persist "$deadline" sa_read_step "$file" && sa_persist "$deadline" sa_fetch_wrapper; then
    sa_tool rm -f -- "$file"
    set -m # so that the step's SIGINT is not ignored
    (sa_become_step "$sa_runs" "$sa_scratch" "$2" "$kills") &
    sa_step=$!
    set +m
    sa_wait_for "$sa_step"
    status=$sa_status
    sa_step=''
    # If the step's wrapper was killed, its lease's watcher needs this long to end the command.
    [ "$status" -le 128 ] || sa_tool grep -qs '^exit=' "${sa_script%/*}/record" || sa_tool sleep $((sa_grace + 2))
  fi
  [ "$(sa_count_oom_kills)" = "$kills" ] || status+=' oom'
  sa_unsent=("step_done=$1 $status" "free_at=$SECONDS")
  printf '%s\n' "${sa_unsent[@]}" >>"$sa_scratch/notes"
  sa_send_step_end
}

# If a step's wrapper left no end in its own record, its runner waits for these lines. So they must arrive.
sa_send_step_end() {
  [ ${#sa_unsent[@]} = 0 ] || ! sa_write_record '' "${sa_unsent[@]}" || sa_unsent=()
} 2>/dev/null

# The process groups that steps have left running. One that has ended is dropped, as its id may be used again.
sa_track_groups() {
  local group alive=()
  if [ -s "$sa_scratch/groups" ]; then
    while read -r group; do sa_groups+=("$group"); done <"$sa_scratch/groups"
    : >|"$sa_scratch/groups"
  fi
  for group in "${sa_groups[@]}"; do
    ! kill -0 -- "-$group" || alive+=("$group")
  done
  sa_groups=("${alive[@]}")
} 2>/dev/null

sa_end_groups() {
  sa_track_groups
  [ ${#sa_groups[@]} -gt 0 ] || return 0
  kill -TERM -- "${sa_groups[@]/#/-}"
  sa_tool sleep 0.5
  kill -KILL -- "${sa_groups[@]/#/-}"
} 2>/dev/null

sa_forward() {
  sa_woken=1
  [ -z "$sa_step" ] || kill "-$1" "$sa_step" 2>/dev/null
  [ "$1" = TERM ] || return 0
  sa_ending=1
  sa_end_groups # now, as a KILL may come before the step has ended
}

sa_serve() {
  sa_find_added_variables
  local kind name last='' idle_since=$SECONDS heard_at=$SECONDS pause sa_step='' sa_ending='' sa_groups=() sa_unsent=()
  for name in "${sa_signals[@]}"; do
    # shellcheck disable=SC2064
    trap "sa_forward $name" "$name"
  done
  sa_note phase=run "ready_after=$SECONDS" "free_at=$SECONDS"
  until [ -n "$sa_ending" ]; do
    sa_send_step_end
    if [ -e "$sa_scratch/spent" ]; then
      sa_note lease=spent
      break
    elif { read -r kind name <"$sa_attempt/request"; } 2>/dev/null && [ "$name" != "$last" ]; then
      last=$name
      if [ "$kind" = step ]; then
        sa_run_step "$name" $((SECONDS - idle_since))
        idle_since=$SECONDS
      elif [ "$kind" = end ]; then
        sa_note lease=revoked
        break
      else
        sa_persist $((SECONDS + sa_patience)) sa_write_record "ready=$name"
      fi
      heard_at=$SECONDS
    elif [ $((SECONDS - heard_at)) -gt "$sa_idle_timeout" ]; then
      sa_note lease=idle
      break
    fi
    sa_track_groups
    pause=1
    [ $((SECONDS - heard_at)) -ge 60 ] || pause=0.1
    [ $((SECONDS - heard_at)) -ge 3 ] || pause=0.01
    sa_tool sleep "$pause"
  done
  sa_end_groups
}

# From here on the server is the wrapper's command, and no runner has to renew the lease.
sa_hold_nodes() {
  echo "$sa_job" >|"$sa_scratch/job"
  set -m
  (set +m && sa_serve) &
  sa_command=$!
  set +m
  echo "$sa_command" >|"$sa_scratch/pid"
  sa_wait_for "$sa_command"
}
