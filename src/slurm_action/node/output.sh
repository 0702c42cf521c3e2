# Part of the wrapper: copies the job's output from a pipe to the log, and rides out a log that cannot be written.
#
# The output goes in pieces, each of which opens and closes the log. On NFS it is the close that shows
# the bytes to other hosts, and that reports a full disk. The node keeps a copy of the piece until then.

sa_most_held=$((64 << 20))

sa_was_told_to_finish() { [ -n "$was_woken" ] || [ -e "$sa_scratch/finish-output" ]; }

# Copies up to READS reads of the pipe to the end of each FILE. Sets `got` (bytes), `failed` and `at_end`.
# Only a read that may wait can be ended by sa_await_output. The last ones take what is left in the pipe.
sa_take_in() { # READS FILE...
  local said count=$1 may_wait=$may_wait is_finishing=''
  if sa_was_told_to_finish; then
    is_finishing=1 count=1 may_wait=''
    read -r -t 0 || { got=0 failed='' at_end=1 && return; }
  fi
  said=$(
    exec 3>&1 >/dev/null
    (
      [ -z "$may_wait" ] || { echo "$BASHPID" >|"$sa_scratch/reader"; sa_stop_ignoring ALRM; }
      # Without POSIXLY_CORRECT, GNU's dd prints a count at each USR1, even one that is ignored.
      LC_ALL=C POSIXLY_CORRECT=1 exec dd bs=65536 count="$count" 2>&3
    ) | tee -a -- "${@:2}"
    echo "status ${PIPESTATUS[*]}" >&3
  )
  got=0 failed=1
  [[ ! $said =~ ([0-9]+)\ bytes? ]] || got=${BASH_REMATCH[1]}
  [[ $said != *"status 142 "* ]] || sa_count_after_alarm "$2"
  [[ $said != *" 0" ]] || failed=''
  [[ $said != "0+0 "* ]] || at_end=1
  # A short read has emptied the pipe. No pipe holds more than 16 full ones, so the rest is a daemon's.
  [ -z "$is_finishing" ] || ((got == 65536 && ++last_reads < 16)) || at_end=1
}

# ALRM has ended dd before it gave its count. If the node's disk is full, the log has more than the copy.
sa_count_after_alarm() { # COPY
  local logged
  was_woken=1 got=$(sa_bytes "$1") logged=$(sa_log_size)
  ((logged - size <= got)) || got=$((logged - size))
}

# After a failed write, the first look of Linux's NFS client still counts the bytes that it dropped.
sa_log_size() { (sa_bytes "$log") >/dev/null && (sa_bytes "$log"); }

# Counts as lost what the log lacks of the `held` bytes, which begin at `size`.
sa_drop_held() {
  local sent
  sent=$(sa_log_size)
  sent=$((sent > size ? sent - size : 0))
  lost=$((lost + (held > sent ? held - sent : 0)))
}

sa_excerpt() { dd "if=$1" "skip=$2" "count=$3" iflag=skip_bytes,count_bytes; } # FILE START LENGTH

# Slurm appends to the log too, as when it preempts the job, and the runner may have shown that line. So if
# what stands in the held bytes' place begins or ends differently, they go after it. Some may then show twice.
sa_spare_other_writers() {
  local LC_ALL=C end length start found
  end=$(sa_log_size) || return
  length=$((end - size < 64 ? end - size : 64))
  [ "$length" -gt 0 ] || return 0
  for start in 0 $((end - size - length)); do
    found=$(sa_excerpt "$log" $((size + start)) "$length") # without the zero bytes of a failed write on NFS
    [[ $(sa_excerpt "$copy" "$start" "$length") == *"$found"* ]] || { size=$end && break; }
  done
}

# Writes all of the held bytes to their place, however many of them a failed write has left there.
# True when nothing more can be sent.
sa_send_held() {
  if [ "$(sa_bytes "$copy")" -eq "$held" ]; then
    sa_spare_other_writers && dd if="$copy" of="$log" bs=65536 seek="$size" oflag=seek_bytes conv=notrunc
  else
    sa_log_size >/dev/null && sa_drop_held # the node's own disk failed too
  fi
}

# Keeps reading, so that the job does not stall, and tries the log once a second.
sa_hold_output() {
  local held=$got lost=0 next measured may_wait=''
  echo 1 >|"$sa_scratch/is-holding"
  until sa_send_held; do
    [ -z "$at_end" ] || give_up_at=${give_up_at:-$((SECONDS + sa_patience))}
    if [ "$SECONDS" -ge "${give_up_at:-$((SECONDS + 1))}" ] || sa_folder_is_removed; then
      sa_drop_held
      break
    fi
    for ((next = SECONDS + 1; SECONDS < next; )); do
      if [ -n "$at_end" ] || ! { read -r -t 0 || sa_was_told_to_finish; }; then
        sleep 0.1
      elif [ "$held" -lt "$sa_most_held" ]; then
        sa_take_in 1 "$copy"
        held=$((held + got))
      else
        sa_take_in 1 /dev/null
        lost=$((lost + got))
      fi
    done
  done
  if [ "$lost" -gt 0 ]; then
    sa_note "lost_bytes=$((all_lost += lost))"
    printf '\n%s\n' "slurm-action: $lost bytes of output were lost here, as the log could not be written." >>"$log"
  fi
  : >|"$sa_scratch/is-holding"
  measured=$(sa_log_size)
  size=${measured:-$((size + held))}
}

# True if the pipe is empty and has lost its last writer, or does so within 0.3 s. Most jobs end that soon
# after their last line, and then no dd and tee are started only to find the end.
sa_output_ends_soon() {
  for _ in {1..15}; do
    if read -r -t 0; then # which takes nothing from the pipe, and is true both for output and at its end
      { ! read -r -t 0; } <>/dev/stdin # a pipe that is open for writing has no end
      return
    fi
    ! sa_was_told_to_finish || break
    read -r -t 0.02 -u 5
  done
  return 1
}

sa_copy_output() {
  local log=$sa_attempt/log copy=$sa_scratch/output PATH=$PATH:/usr/bin:/bin
  local size=0 got failed at_end='' may_wait=1 was_woken='' last_reads=0 give_up_at=''
  local all_lost=0 reads=1 began second=0 pieces=0
  trap '' "${sa_signals[@]}"
  sa_is_empty "$log" || size=$(sa_bytes "$log") || size=0
  until [ -n "$at_end" ] || sa_output_ends_soon; do
    began=$SECONDS
    : >|"$copy"
    sa_take_in "$reads" "$copy" "$log"
    if [ -n "$failed" ] && [ "$got" -gt 0 ]; then sa_hold_output; else size=$((size + got)); fi
    # A flood goes in pieces of up to 8 MiB. A trickle goes at once, but in 20 pieces a second at most.
    if ((reads == 1 ? got >= 32768 : got >= 262144 && SECONDS - began < 2)); then
      reads=128
    else
      reads=1 pieces=$((SECONDS == second ? pieces + 1 : 1)) second=$SECONDS
      [ "$pieces" -le 10 ] || sleep 0.1
    fi
  done
} 2>/dev/null

# While tee has not taken all that dd gave it, dd may hold a block that would be lost with it.
sa_log_is_behind() {
  local reader
  read -r reader <"$sa_scratch/reader" && read -r -t 0 <"/proc/$reader/fd/1"
}

# Whether a tail still copies one of the script's own output files. One that has ended has no descriptors.
sa_is_following() {
  local follower
  while read -r follower _; do
    [ ! -e "/proc/$follower/fd/1" ] || return 0
  done <"$sa_scratch/followers"
  return 1
}

# Ends those that have run out of time, and counts what they had not yet copied.
sa_stop_following() {
  local follower skip copied size
  while read -r follower skip; do
    kill -STOP "$follower" || continue
    sa_tool sleep 0.1
    { read -r _ && read -r _ copied; } <"/proc/$follower/io" && size=$(sa_bytes "/proc/$follower/fd/0") &&
      sa_note "uncopied_bytes=$((sa_uncopied += size - skip - copied))"
    kill -KILL "$follower"
  done <"$sa_scratch/followers"
}

# A daemon that the job left can hold the pipe open for ever, so after a while the copier is told to finish.
sa_await_output() { # SECONDS
  local deadline=$((SECONDS + $1)) latest=$((SECONDS + sa_patience))
  while kill -0 "$sa_copier"; do
    if ((SECONDS >= deadline)) && { ((SECONDS >= latest)) || ! sa_is_following; }; then
      ! sa_is_following || sa_stop_following
      : >>"$sa_scratch/finish-output"
      sa_log_is_behind || kill -ALRM -- "-$sa_copier"
    fi
    # In a subshell, since before bash 5.2 the timeout is an ALRM, which the wrapper would take for the job's.
    (read -r -t 0.2 -u 5)
  done
} 2>/dev/null
