# The batch script. It claims the attempt, runs stages.sh, and records how that ended.
# placement/scripts.py puts the #SBATCH lines, the sa_* settings and the other parts above this text.
# Settings are written out because with --export=NONE nothing arrives through the environment.
set +eu

sa_find_job
sa_gpus=''
! sa_has_gpus || sa_gpus=1
sa_stages='' sa_signalled='' sa_command='' sa_bystander='' sa_outsider='' sa_scratch=/dev/null sa_early=()
sa_cannot_write=74 # the wrapper's own exit code when the record has no end

# Tries COMMAND once a second while the filesystem is away or full, until the clock reaches DEADLINE.
sa_persist() { # DEADLINE COMMAND...
  until "${@:2}"; do
    [ "$SECONDS" -lt "$1" ] && ! sa_folder_is_removed || return 1
    sa_tool sleep 1
  done
} 2>/dev/null

# A program, unlike a builtin, notices the error that NFS reports only when the file is closed.
sa_printf=(env printf)
[ ! -x /usr/bin/printf ] || sa_printf=(/usr/bin/printf)
sa_write_record() { sa_tool "${sa_printf[@]}" '%s\n' "$@" >>"$sa_attempt/record"; }

# stat names the filesystem, and writes the other lines too, which spares a process. That takes GNU's stat.
sa_write_start() {
  local lines
  printf -v lines '\n%s' "job=$sa_job" "nodes=$sa_nodes" "partition=$sa_partition" "restarts=$sa_restarts" "gpus=$sa_gpus" \
    "account=$sa_account" "profile=$sa_profile"
  set -- "began=${EPOCHREALTIME:-$(sa_become date +%s)}"
  sa_tool stat -f -c "${lines//%/%%}"$'\nfilesystem=%T\n'"$1" -- "$sa_attempt" >>"$sa_attempt/record" ||
    sa_write_record "$lines" "$1"
}

# Creating a file is atomic on any shared filesystem, so of two twins only one does the work.
# The runner takes the claim itself when it gives up on a job. Sets sa_holder, or fails if that is unknown.
sa_try_claim() {
  sa_holder=me
  set -o noclobber
  { echo "$sa_job" || :; } >"$sa_attempt/claim" || sa_holder=''
  set +o noclobber
  [ -n "$sa_holder" ] || { read -r sa_holder || :; } <"$sa_attempt/claim"
}

# Bash reads a script as it goes, so ours and the user's are copied to the node's own disk first.
sa_make_scratch() {
  local parent
  sa_code=$sa_shared_code
  for parent in /tmp /dev/shm "${TMPDIR:-/var/tmp}"; do
    sa_scratch=$(sa_become mktemp -d "$parent/slurm-action.XXXXXXXX") || continue
    sa_tool cp -- "$sa_code"/* "$sa_scratch" && sa_code=$sa_scratch && return
    sa_remove_scratch
  done
  sa_scratch=$sa_attempt/scratch
  sa_tool mkdir "$sa_scratch"
} 2>/dev/null

sa_remove_scratch() { sa_tool rm -rf -- "$sa_scratch"; } 2>/dev/null

# The command leads a process group of its own, as a batch script does. stages.sh notes its id.
sa_find_command() { [ -n "$sa_command" ] || read -r sa_command <"$sa_scratch/pid"; } 2>/dev/null

sa_signal_all() {
  local reached=1 teardown=''
  sa_find_command
  ! read -r teardown <"$sa_scratch/teardown-pid" || kill "-$1" -- "-$teardown"
  [ -z "$sa_command" ] || ! kill "-$1" -- "-$sa_command" || reached=0
  ! kill "-$1" -- "-$sa_stages" || reached=0
  [[ $1 != TERM && $1 != KILL ]] || sa_signal_marked "$1" "$sa_mark" "$sa_stages" "$sa_command" "$teardown"
  return "$reached"
} 2>/dev/null

# Does nothing until a signal ends it, or the wrapper and its helpers have all gone.
# Without a timeout of its own, read would take a site's TMOUT.
sa_stand_by() { exec 4>&- && read -r -t 99999999 -u 5; }

# A signal that ends the bystander was sent to the whole process group, as by scancel --full.
sa_start_bystander() {
  sa_stand_by &
  sa_bystander=$!
  disown "$sa_bystander"
}

# Gives the command what it would have got as the batch script, and only once.
sa_pass_on() {
  sa_tool sleep 0.05 # Slurm may be signalling each process in turn
  sa_find_command
  if [ "$1" = TERM ] && ! kill -0 "$sa_outsider"; then
    : # Slurm has signalled every process itself
  elif [ -z "$sa_command" ] || [ -z "$sa_can_signal_one" ]; then
    sa_signal_all "$1"
  elif kill -0 "$sa_bystander"; then
    kill "-$1" "$sa_command"
  else
    kill "-$1" -- "-$sa_command"
    sa_start_bystander
  fi
} 2>/dev/null

sa_on_signal() {
  sa_woken=1
  if [ -z "$sa_stages" ]; then
    sa_early+=("$1")
  elif [ "$1" = WINCH ] && [ -n "$sa_warning" ]; then
    [ -e "$sa_scratch/ending" ] || sa_pass_warning_on # the warning is not for teardown
  else
    sa_note "signal=$1"
    sa_signalled=1
    sa_pass_on "$1"
  fi
}

sa_was_told_to_end() {
  local notes
  IFS= read -r -d '' notes <"$sa_scratch/notes"
  [[ -n $sa_signalled || $notes == *lease=* || $notes == *cut_short=* ]]
} 2>/dev/null

# The sizes tell the runner when a lagging filesystem has shown it everything.
sa_write_end() {
  local files=0 file log=0 notes=''
  sa_is_empty "$sa_attempt/log" || log=$(sa_bytes "$sa_attempt/log") || return
  [ ! -s "$sa_scratch/teardown.log" ] || sa_tool cp -- "$sa_scratch/teardown.log" "$sa_attempt/teardown.log" || return
  for file in "$sa_attempt"/github/*; do
    [ ! -s "$file" ] || files=$((files + $(sa_bytes "$file")))
  done
  IFS= read -r -d '' notes <"$sa_scratch/notes"
  sa_write_record '' "${notes}log_bytes=$log" "github_bytes=$files" "ended=$2" "exit=$1"
}

sa_finish() { # CODE DEADLINE
  sa_persist "$2" sa_write_end "$1" "${EPOCHREALTIME:-$(sa_become date +%s)}" || set -- "$sa_cannot_write"
  [ -z "$sa_stages" ] || sa_remove_scratch
  # The next job of the matrix gets these CPUs the moment that they are free: let the news arrive first.
  [ "$1" != 78 ] || [ -z "$sa_stages" ] || sa_tool sleep "$sa_outage_pause"
  exit "$1"
}

for sa_each in "${sa_signals[@]}"; do
  # shellcheck disable=SC2064
  trap "sa_on_signal $sa_each" "$sa_each"
done
if ! sa_sees "$sa_wrapper"; then
  echo "slurm-action: $sa_node cannot see the job folder $sa_folder" >&2
  exit 1
fi
[ "$sa_knock_seconds" = 0 ] || sa_await_runner || exit 1
sa_persist "$sa_patience" sa_try_claim || exit "$sa_cannot_write"
if [ "$sa_holder" != me ]; then
  [ "$sa_holder" != "$sa_job" ] || sa_note requeued=1
  exit 1
fi
sa_persist "$sa_patience" sa_write_start || exit "$sa_cannot_write"

if [ -e "$sa_attempt/stop" ]; then
  sa_persist "$sa_patience" sa_write_record stopped=1 || exit "$sa_cannot_write"
  sa_finish 78 "$sa_patience"
fi

sa_job_has_begun
sa_persist "$sa_patience" sa_make_scratch

# From here on, only the copier writes to the log. NFS reports a full disk to every process that has the
# file open, and bash would print that error into the middle of the job's output.
exec >/dev/null 2>&1

# The job writes to `pipe`, as a run step does: on a file, `echo >/dev/stderr` would empty the log.
# Nobody writes to `idle`, but the wrapper and its helpers hold it open as descriptor 4. So a read of
# descriptor 5 is a sleep that needs no process, and that ends when the last of them does.
sa_tool mkfifo "$sa_scratch/pipe" "$sa_scratch/idle" || exit "$sa_cannot_write"
# shellcheck disable=SC2094
exec 4<>"$sa_scratch/idle" 5<"$sa_scratch/idle" || exit "$sa_cannot_write"
sa_start_bystander
[ "$sa_number" = 1 ] || sa_kill_marked "$sa_mark" # what an earlier attempt has left running on this node

# Job control gives each child its own process group, and leaves the command's SIGINT at its default.
set -m
(set +m && sa_copy_output) <"$sa_scratch/pipe" &
sa_copier=$!
(set +m && exec "$BASH" "${sa_bash_options[@]}" "$sa_code/stages.sh" "$sa_code" "$sa_scratch" "$sa_job" "$sa_node" "$PATH") \
  >"$sa_scratch/pipe" 2>&1 4>&- 5<&- &
sa_stages=$!
(set +m && sa_watch_lease) &
sa_watcher=$!
sa_stand_by & # only a signal to every process of the job ends this
sa_outsider=$!
set +m
disown "$sa_watcher" "$sa_outsider"
for sa_each in "${sa_early[@]}"; do sa_on_signal "$sa_each"; done

sa_wait_for "$sa_stages"
sa_after_stages
sa_deadline=$((SECONDS + sa_patience))
sa_wind_down
kill -KILL -- "-$sa_watcher" "$sa_bystander" "$sa_outsider" 2>/dev/null
exec 4>&- # now only the copier holds it
sa_is_empty "$sa_attempt/log" # while the filesystem hangs, so does this, and the output's 5 s wait
sa_close_output
sa_finish "$sa_status" "$sa_deadline"
