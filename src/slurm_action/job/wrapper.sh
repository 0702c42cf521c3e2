# shellcheck shell=bash disable=SC2154,SC2317
# The batch script. It claims the attempt, runs stages.sh, and records how that ended.
# The runner puts #SBATCH lines and the sa_* settings above this text: with --export=NONE
# nothing arrives through the environment. The prefix keeps clear of the user's variables.
set +eu

if [ "$sa_scheduler" = local ]; then
  sa_job=$$ sa_node=$HOSTNAME sa_nodes=$HOSTNAME sa_restarts=0
else
  sa_job=$SLURM_JOB_ID sa_node=$SLURMD_NODENAME sa_nodes=$SLURM_JOB_NODELIST
  sa_restarts=${SLURM_RESTART_COUNT:-0}
fi
sa_child='' sa_signal=''

sa_tool() { PATH=$PATH:/usr/bin:/bin "$@"; }
sa_note() { printf '%s\n' "$@" >>"$sa_attempt/record"; } 2>/dev/null
sa_now() { echo "${EPOCHREALTIME:-$(sa_tool date +%s)}"; }
sa_bytes() { sa_tool wc -c <"$1"; } 2>/dev/null

sa_sees_folder() {
  for _ in 1 2 3; do
    [ -e "$sa_attempt/$sa_name.sh" ] && return
    sa_tool ls "$sa_attempt" "$sa_folder" >/dev/null 2>&1 # makes NFS look again
    sa_tool sleep 1
  done
  return 1
}

# Creating a file is atomic on any shared filesystem, so of two twins only one does the work.
# The runner takes the claim itself when it gives up on a job.
sa_claim() {
  local holder
  (set -o noclobber && echo "$sa_job" >"$sa_attempt/claim") 2>/dev/null && return
  read -r holder <"$sa_attempt/claim"
  [ "$holder" != "$sa_job" ] || sa_note requeued=1
  return 1
}

# Slurm signals every process itself, or means the user's script alone, as with --signal=B:USR1.
sa_pass_on() {
  local command=''
  sa_signal=$1 sa_woken=1
  [ -n "$sa_child" ] || return 0
  sa_note "signal=$1"
  [ "$sa_scheduler" = local ] || read -r command <"$sa_attempt/pid"
  kill "-$1" -- "${command:--$sa_child}"
} 2>/dev/null

# The lease. It counts its own sleeps while the runner's counter stands still, and so
# compares no clocks. The pulse tells the runner that the job lives while Slurm is silent.
sa_watch() {
  local lease last order still=0 missing=0 pulse=0 why=''
  trap '' HUP INT QUIT TERM USR1 USR2
  until [ -n "$why" ]; do
    sa_tool sleep "$sa_tick"
    echo $((pulse += 1)) 1<>"$sa_attempt/pulse"
    order='' lease=$last
    read -r lease <"$sa_folder/lease"
    read -r order <"$sa_attempt/revoked"
    if [ "$lease" = "$last" ]; then still=$((still + sa_tick)); else still=0 last=$lease; fi
    if [ -e "$sa_attempt/$sa_name.sh" ]; then missing=0; else missing=$((missing + 1)); fi
    [ "$still" -lt "$sa_orphan_timeout" ] || why=expired
    [ "$missing" -lt 3 ] || why=removed
    [ -z "$order" ] || why=revoked
    kill -0 $$ || why=killed
  done
  sa_note "lease=$why"
  kill -TERM -- "-$sa_child"
  sa_tool sleep "$sa_grace"
  kill -KILL -- "-$sa_child"
} >/dev/null 2>&1

# A `tee` gets a moment to flush. What is left after that is ended, as Slurm would.
sa_end_stragglers() {
  for _ in 1 2 3 4; do
    kill -0 -- "-$sa_child" || return
    sa_tool sleep 0.05
  done
  kill -TERM -- "-$sa_child" && sa_tool sleep 0.05
  kill -KILL -- "-$sa_child"
} 2>/dev/null

# A daemon that left the process group can hold the pipe open for ever.
sa_await_copier() {
  local deadline=$((SECONDS + 5))
  while kill -0 "$sa_copier"; do
    [ "$SECONDS" -lt "$deadline" ] || kill -KILL "$sa_copier"
    sa_tool sleep 0.005
  done
} 2>/dev/null

# The sizes tell the runner when a lagging filesystem has shown it everything.
sa_finish() {
  local files=0 file
  for file in "$sa_attempt"/github/*; do
    [ ! -s "$file" ] || files=$((files + $(sa_bytes "$file")))
  done
  sa_note "log_bytes=$(sa_bytes "$sa_attempt/log")" "github_bytes=$files" "ended=$(sa_now)" "exit=$1"
}

if ! sa_sees_folder; then
  echo "slurm-action: $sa_node cannot see the job folder $sa_folder" >&2
  exit 1
fi
for sa_each in HUP INT QUIT TERM USR1 USR2; do
  # shellcheck disable=SC2064
  trap "sa_pass_on $sa_each" "$sa_each"
done
sa_claim || exit 1
sa_note "job=$sa_job" "nodes=$sa_nodes" "restarts=$sa_restarts" "began=$(sa_now)"

if [ -e "$sa_attempt/stop" ]; then
  sa_note stopped=1
  sa_finish 78
  exit 78
fi

# The job writes to a pipe, as a run step does: on a file, `echo >/dev/stderr` would empty the log.
exec 9> >(trap '' HUP INT QUIT TERM USR1 USR2 && PATH=$PATH:/usr/bin:/bin exec cat)
sa_copier=$!

# Job control gives each its own process group, and leaves the command's SIGINT at its default.
set -m
(set +m && exec "$BASH" "${sa_bash_options[@]}" "$sa_folder/code/stages.sh" "$sa_attempt" "$sa_node") \
  >&9 2>&9 9>&- &
sa_child=$!
exec 9>&-
(set +m && sa_watch) &
sa_watcher=$!
set +m
disown "$sa_watcher"
[ -z "$sa_signal" ] || sa_pass_on "$sa_signal"

sa_woken=1
while [ -n "$sa_woken" ]; do # a trapped signal makes wait return early
  sa_woken=''
  wait "$sa_child" 2>/dev/null
  sa_code=$?
done

sa_end_stragglers
kill -KILL -- "-$sa_watcher" 2>/dev/null
sa_await_copier
sa_finish "$sa_code"
# The next job of the matrix gets these CPUs the moment that they are free: let the news arrive first.
[ "$sa_code" != 78 ] || sa_tool sleep "$sa_outage_pause"
exit "$sa_code"
