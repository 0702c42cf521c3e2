# shellcheck shell=bash disable=SC1091,SC2034,SC2154
# Setup, preflight, then the command: in one shell, so that what setup exports reaches the others.
# Above this text stand the sa_* settings, common.sh, processes.sh, environment.sh, and those of
# node_checks.sh, own_files.sh, srun.sh, carry.sh, pull.sh, container.sh and teardown.sh that the job needs.
# Setup may change PATH, IFS or the shell's options.
sa_code=$1 sa_scratch=$2 sa_job=$3 sa_node=$4 sa_step_path=$5
[ ${#sa_preflight[@]} = 0 ] && [ -z "$sa_is_watched" ] || sa_timeout=$(PATH=$PATH:/usr/bin:/bin type -P timeout)
[ ${#sa_preflight[@]} = 0 ] || sa_probe_text=$(<"$sa_code/probe.sh")
set --

# Debian's /etc/profile replaces PATH. The step's comes back, behind what the profile's modules have added.
sa_restore_path() {
  local IFS=: folder folders before='' after=''
  [[ :$PATH: != *:"$sa_step_path":* ]] || return 0
  read -r -a folders < <(printf '%s\n' "$PATH")
  for folder in "${folders[@]}"; do
    [[ :$sa_step_path: != *:"$folder":* ]] || continue
    if [[ $folder =~ ^(/usr(/local)?)?/(s?bin|games)$ ]]; then after+=:$folder; else before+=$folder:; fi
  done
  PATH=$before$sa_step_path$after
}

# All indices of an array share one id. Here it is that of the first to start, which can be created once.
sa_export_array_id() {
  local id=''
  (set -o noclobber && echo "$sa_job" >"$sa_folder/array-id")
  for _ in {1..100}; do
    ! read -r id <"$sa_folder/array-id" || break
    sa_tool ls "$sa_folder" >/dev/null # makes NFS look again
    sa_tool sleep 0.2
  done
  export SLURM_ARRAY_JOB_ID=${id:-$sa_job}
} 2>/dev/null

# Makes descriptors 7 and 8 the command's stdout and stderr.
sa_open_outputs() {
  exec 7>&1 8>&2
  [ -z "$sa_output" ] || ! sa_follow "$sa_output" || exec 7>>"$sa_output"
  if [ -z "$sa_error" ] || [ "$sa_error" = "$sa_output" ]; then
    exec 8>&7
  elif sa_follow "$sa_error"; then
    exec 8>>"$sa_error"
  fi
}

# NFS remembers for up to a minute that an earlier step found no such file, though the runner has made it since.
# Opening a folder makes NFS ask the server again.
sa_refresh() { # FOLDER, and first those above it
  [[ $1 == /* ]] || return 0
  sa_refresh "${1%/*}"
  true <"$1"
} 2>/dev/null

sa_take_mark
[ "$sa_role" != step ] || sa_refresh "$sa_workdir"
[ -z "$sa_login_shell" ] || sa_restore_path
sa_load_variables || exit
[ -z "$sa_uses_srun$sa_uses_container" ] || sa_note_variables
# Slurm itself would carry on in the temporary folder.
if ! cd -- "$sa_workdir"; then
  sa_note no_workdir=1
  exit 1
fi
unset SLURM_OPEN_MODE # it comes from the action's own --open-mode, and srun would obey it
export SLURM_ACTION_ATTEMPT=$sa_number "${sa_exports[@]}"
export SLURM_ACTION_BIND=${sa_binds[0]}
for sa_each in "${sa_binds[@]:1}"; do SLURM_ACTION_BIND+=,$sa_each; done
for sa_each in "${sa_evidence_roots[@]}"; do [ ! -d "$sa_each" ] || SLURM_ACTION_BIND+=,$sa_each; done
[ -z "$sa_is_array" ] || sa_export_array_id
for sa_each in "${sa_github_files[@]}"; do
  export "$sa_each=$sa_attempt/github/$sa_each"
done
for sa_each in sa_output sa_error; do
  [ -n "${!sa_each}" ] || continue
  sa_file=$(sa_file_name "${!sa_each}")
  [[ $sa_file == /* ]] || sa_file=$sa_workdir/$sa_file
  printf -v "$sa_each" %s "$sa_file"
done

sa_note phase=setup
if [ -e "$sa_code/setup.sh" ]; then
  set -e
  source "$sa_code/setup.sh"
  { set +aeux; } 2>/dev/null
  trap - ERR
fi
sa_restore_workflows_variables

if [ -n "$sa_probes_first" ]; then
  sa_note phase=preflight
  sa_check_nodes probe || exit
fi

if [ "$sa_role" = allocation ]; then # the wrapper now runs the steps
  : >"$sa_scratch/held"
  exit
fi

sa_note phase=run
sa_launcher=()
[ -z "$sa_uses_srun" ] || { sa_srun_each_task && sa_launcher=("${sa_srun[@]}"); }
sa_launchers_shell=$BASH
[ -z "$sa_uses_container" ] || sa_prepare_container || exit
[ -z "$sa_uses_srun$sa_uses_container" ] || sa_carry_variables "$sa_launchers_shell"
sa_add_odd_names
sa_open_outputs
[ -z "$sa_runs_from_copy" ] || sa_command=("${sa_command[@]/#"$sa_attempt/code/"/$sa_code/}")
# This shell has to outlive the command. It ignores signals, since bash loses the exit code of a child
# that ends just as a trapped signal arrives.
trap '' "${sa_signals[@]}"
exec 2>/dev/null # bash would report a crash by this script's line, even before the wait
set -m
(
  sa_stop_ignoring "${sa_signals[@]}"
  set +m # an exported SHELLOPTS would hand job control on
  [ "$sa_scheduler" = local ] || export SLURM_TASK_PID=$BASHPID
  echo "$BASHPID" 2>/dev/null >|"$sa_scratch/pid"
  exec "${sa_launcher[@]}" "${sa_command[@]}" "${sa_arguments[@]}" >&7 2>&8 7>&- 8>&-
) &
sa_pid=$!
set +m
[ -z "$sa_is_watched" ] || sa_start_watchers
wait "$sa_pid"
sa_status=$?
exec 2>&1
sa_note "command=$sa_status"
[ -z "$sa_is_watched" ] || sa_after_command

[[ $sa_status =~ ^(0|77|78)$ || $sa_scheduler == local || ${SLURM_JOB_NUM_NODES:-1} == 1 ]] ||
  sa_was_noted 'signal=|lease=|cut_short=' || sa_check_launch

# A GPU that died mid-job can look like any failure. What the command left running would keep the GPUs busy.
if [ "$sa_status" != 0 ] && [ -n "$sa_probes_again" ] && ! sa_was_noted signal=; then
  trap - "${sa_signals[@]}"
  kill -TERM -- "-$sa_pid" 2>/dev/null && sa_tool sleep 1
  kill -KILL -- "-$sa_pid" 2>/dev/null
  sa_kill_marked "$sa_mark" $$
  sa_check_nodes probe_after --after-failure
fi
exit "$sa_status"
