# What wrapper.sh and stages.sh both use to find all of a command's processes.
#
# A process group is not enough: `timeout` makes its own, and a daemon leaves its parent and its session,
# and may wipe its environment. But a resource limit is always inherited. Linux ignores the one on file
# locks, so the task's own number, sa_mark, is put there.

sa_take_mark() { ulimit -S -x "$sa_mark"; } 2>/dev/null
sa_drop_mark() { ulimit -S -x hard; } 2>/dev/null

# Sets sa_fields to a process's state, parent, group and so on. Fails if it has ended.
sa_read_process() { # PID
  local line IFS=' '
  read -r line <"/proc/$1/stat" || return
  # shellcheck disable=SC2206
  sa_fields=(${line##*) })
  [ "${sa_fields[0]}" != Z ]
} 2>/dev/null

# Sets sa_marked to the processes with this mark, but for those in these groups. Fails if there are none.
sa_find_marked() { # MARK GROUP...
  local file pid sa_fields IFS=$' \n'
  sa_marked=()
  for file in $(set +f && sa_become grep -ls "^Max file locks  *$1 " /proc/[0-9]*/limits); do
    pid=${file//[!0-9]/}
    ! sa_read_process "$pid" || [[ " ${*:2} " == *" ${sa_fields[2]} "* ]] || sa_marked+=("$pid")
  done
  [ ${#sa_marked[@]} -gt 0 ]
}

# `kill -0` also counts a process that has ended and is not yet reaped, as every srun leaves one.
sa_group_lives() { # GROUP
  kill -0 -- "-$1" && (set +f && sa_become grep -qsE "\) [^Z] [0-9]+ $1 [^)]*$" /proc/[0-9]*/stat)
} 2>/dev/null

sa_signal_marked() { # SIGNAL MARK GROUP...
  sa_find_marked "${@:2}" && { kill "-$1" "${sa_marked[@]}" || :; }
} 2>/dev/null

# Again and again, since a process may start another just before it is killed.
sa_kill_marked() { # MARK GROUP...
  for _ in {1..20}; do
    sa_signal_marked KILL "$@" || return 0
    sa_tool sleep 0.02
  done
}
