# Part of stages.sh: asks the nodes how they are, before the command and again if it has failed.
#
# Each answer is a line `check=NODE WHAT SUBJECT STATE`, and model/checkup.py compares the two sets. Whatever
# cannot be asked, or does not answer in time, gives no line.

sa_seconds_before=3 sa_seconds_after=20

# Sets sa_escaped to PATH as the kernel's table of mounts spells it, with no white space.
sa_escape_path() { # PATH
  sa_escaped=${1//\\/\\134}
  sa_escaped=${sa_escaped// /\\040} sa_escaped=${sa_escaped//$'\t'/\\011} sa_escaped=${sa_escaped//$'\n'/\\012}
}

# Sets sa_mount to what is mounted at or nearest above an escaped path, and sa_mount_point to where.
sa_find_mount() { # PATH
  local lines line fields
  sa_mount='' sa_mount_point=''
  mapfile -t lines </proc/self/mountinfo
  for line in "${lines[@]}"; do
    # shellcheck disable=SC2206
    fields=($line) line=${line#* - }
    [[ $1/ == "${fields[4]%/}"/* && ${#fields[4]} -ge ${#sa_mount_point} ]] || continue
    sa_mount_point=${fields[4]} sa_mount="${fields[4]} ${line%% *} ${fields[3]%//deleted}" # a bound folder, if removed
  done
}

# Before the command nothing is written, since a job beside this one may be packing the same folder.
sa_could_write() {
  local blocks files free_files
  [ -w . ] && read -r blocks files free_files < <(exec stat -f -c '%a %c %d' .) &&
    [[ $blocks != 0 && ($files == 0 || $free_files != 0) ]]
}

sa_try_to_write() { # NODE FOLDER
  local file=$2/.slurm-action-check.$1.$$ said
  said=$(dd if=/dev/zero "of=$file" bs=1 count=1 conv=excl status=none 2>&1) && said=writable
  rm -f -- "$file"
  sa_state=${said##*: }
}

sa_examine_folder() { # NODE before|after WHAT FOLDER
  local path sa_escaped sa_mount sa_mount_point sa_state=readable
  if cd -P -- "$4"; then
    path=$PWD
  else
    [ "$2" = after ] && path=$(readlink -m -- "$4") || return 0
  fi
  sa_escape_path "$path"
  sa_find_mount "$sa_escaped"
  if [ "$2" = after ]; then
    sa_try_to_write "$1" "$path"
    # NFS also says so of a folder that the command has removed from another node.
    [[ $sa_state != Stale* ]] || ! stat -f -- "$(printf %b "${sa_mount_point//\\/\\0}")" >/dev/null || sa_state=removed
  elif sa_could_write; then
    sa_state=writable
  fi
  printf 'check=%s\n' "$1 $3 $sa_viewpoint:$sa_escaped $sa_state" "$1 $3-mount $sa_viewpoint:$sa_escaped $sa_mount"
}

# nvidia-smi asks each device. The kernel's list, which covers other makers, shows only one that has vanished.
sa_examine_gpus() { # NODE GRANTED
  local said devices
  if type -P nvidia-smi >/dev/null; then
    # The command may have put a stub of the driver's library on the search path. 12 and 13 mean that none was loaded.
    said=$(unset LD_LIBRARY_PATH LD_PRELOAD && nvidia-smi -L)
    [[ $? != 1[23] && ($? -lt 126 || $? == 255) ]] || return 0
    devices=$(printf '%s\n' "$said" | grep -c '^GPU [0-9]') || [ "$devices" = 0 ] || return 0
    echo "check=$1 gpus nvidia:$2 $devices"
  else
    set +f
    shopt -s nullglob
    devices=(/sys/class/drm/renderD*)
    echo "check=$1 gpus kernel:$2 ${#devices[@]}"
  fi
}

# GRANTED names the GPUs that this process has, if any: a step may get other ones the second time.
# A site may give each step other mounts than the batch shell has, so the two viewpoints are never compared.
sa_examine() { # NODE shell|step GRANTED before|after WORKSPACE TEMPORARY
  local sa_viewpoint=$2
  export LC_ALL=C PATH=$PATH:/usr/bin:/bin
  set -f
  sa_examine_folder "$1" "$4" temporary "$6"
  sa_examine_folder "$1" "$4" workspace "$5"
  [ -z "$3" ] || sa_examine_gpus "$1" "$3"
} 2>/dev/null

# Prints the program that examines a node. It is handed over as text, since a node may have lost the job folder.
sa_examiner() {
  declare -f sa_escape_path sa_find_mount sa_could_write sa_try_to_write sa_examine{_folder,_gpus,}
  echo 'sa_examine "$@"'
}

# Sets sa_answers. A process that hangs in a filesystem or a driver may not even be killed, so none is waited for.
sa_ask_nodes() { # before|after SECONDS
  local said='' line
  IFS= read -r -d '' -t "$2" said < <(
    exec 2>/dev/null </dev/null 7>&- 8>&-
    sa_stop_ignoring "${sa_signals[@]}"
    cd / && sa_examine_nodes "$2" "$(sa_examiner)" "$1" "$sa_workdir" "${TMPDIR:-/tmp}"
  )
  sa_answers=()
  while IFS= read -r line; do
    [[ $line != *check=* ]] || sa_answers+=("check_$1=${line#*check=}")
  done < <(printf %s "$said")
}

# An allocation notes once which of its nodes start a task, since one may be lost between two steps.
sa_call_the_roll() {
  [ "$sa_node_count" != 1 ] || return 0
  sa_ask_nodes before "$sa_seconds_before"
  printf '%s\n' "${sa_answers[@]}" | sa_tool grep ' launch - started$' >|"$sa_roll"
} 2>/dev/null

sa_check_up_before() {
  local roll=()
  sa_ask_nodes before "$sa_seconds_before"
  [[ $sa_node_count == 1 || -z $sa_roll ]] || mapfile -t roll 2>/dev/null <"$sa_roll"
  sa_answers_before=("${sa_answers[@]}" "${roll[@]}") # of two answers, the later counts
  printf -v sa_command_began '%(%s)T' -1
}

sa_check_up_after() {
  sa_ask_nodes after "$sa_seconds_after"
  sa_note "${sa_answers_before[@]}" "${sa_answers[@]}"
}
