# What wrapper.sh, stages.sh and keep_login.sh all use. The prefix sa_ keeps clear of the user's names.

# The signals that the wrapper hands to the command. Our own helper processes ignore them.
sa_signals=(HUP INT QUIT ABRT TERM USR1 USR2 ALRM URG XCPU VTALRM PROF IO WINCH PWR)
sa_signals+=(RTMIN RTMIN+{1..15} RTMAX-{1..14} RTMAX)

# In a subshell of bash 4.2, `trap -` alone leaves a signal ignored.
sa_stop_ignoring() { trap '' "$@" && trap - "$@"; } # SIGNAL...

# Starting processes is most of what a short job costs. So a subshell that exists anyway, as in
# $(sa_become date), turns into the program. Outside one, use sa_tool.
sa_become() { PATH=$PATH:/usr/bin:/bin LC_ALL=C exec "$@"; }
sa_tool() (sa_become "$@")
sa_bytes() { sa_become wc -c <"$1"; } 2>/dev/null # only in a subshell

# Needs no process. It opens the file, since only that makes NFS ask the server.
sa_is_empty() { { [ -f /dev/stdin ] && [ ! -s /dev/stdin ]; } <"$1"; } 2>/dev/null

# Only the filesystem that held a file can say that it is gone. A stale handle is no such word,
# and neither is the empty mount point that an unmounted filesystem leaves.
sa_is_removed() { # FILE
  local path=$1 said missing=''
  while said=$(sa_become stat -L -c %d -- "${path:-/}" 2>&1); [[ $said == *": No such file or directory" ]]; do
    path=${path%/*} missing=1
  done
  [ -n "$missing" ] && [ "$said" = "$sa_device" ]
}

# Waits for a file of the job folder that a lagging filesystem may hide. Sets sa_device to the one that holds it.
sa_sees() { # FILE
  local misses=0
  until sa_device=$(sa_become stat -L -c %d -- "$1" 2>&1); do
    [ ! -e "$1" ] || return 0 # a stat that is not GNU's
    [[ $sa_device != *"No such file"* ]] || misses=$((misses + 1))
    [ "$misses" -le 3 ] && [ "$SECONDS" -lt "$sa_patience" ] || return 1
    sa_tool ls "${1%/*}" "${1%/*/*}" "$sa_folder" "${sa_folder%/*}" >/dev/null 2>&1 # makes NFS look again
    sa_tool sleep 1
  done
}

# Adds lines to the record. The node keeps a copy, which the wrapper sends again when the job ends,
# so a line that meets a full or absent filesystem is only late.
sa_note() {
  printf '%s\n' "$@" >>"$sa_scratch/notes"
  printf '%s\n' "$@" >>"$sa_attempt/record"
  return 0
} 2>/dev/null

sa_was_noted() { sa_tool grep -Eqs "^($1)" "$sa_scratch/notes"; } # PATTERN

# Waits for a child and sets sa_status, in a shell whose traps set sa_woken. A trapped signal makes wait
# return early. If the child ends at that moment, bash may drop its code and still list it as running,
# and to wait again would hang.
sa_wait_for() { # PID
  sa_woken=1
  while [ -n "$sa_woken" ]; do
    sa_woken='' sa_status=143
    kill -0 "$1" || [[ $'\n'$(jobs -rp)$'\n' != *$'\n'$1$'\n'* ]] || return 0
    wait "$1"
    sa_status=$?
  done
  [ "$sa_status" -ge 0 ] || sa_status=143
} 2>/dev/null
