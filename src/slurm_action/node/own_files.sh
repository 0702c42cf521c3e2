# Part of stages.sh, for a job with --output or --error: names those files, and copies them to the log.

# Fills in a pattern of --output or --error, such as run-%j.log.
sa_file_name() {
  local rest=$1 name='' value pattern='^([^%]*)%([0-9]*)(.)(.*)$'
  local index=${sa_array_index:-4294967294} # Slurm's number for "no array"
  [[ $rest != [Nn][Oo][Nn][Ee] ]] || rest=/dev/null
  [[ $rest != *\\* ]] || { printf %s "${rest//\\/}" && return; }
  while [[ $rest =~ $pattern ]]; do
    case ${BASH_REMATCH[3]} in
      j | J) value=$sa_job_number ;;
      A) value=${sa_array_id:-$sa_job_number} ;;
      a) value=$index ;;
      b) value=$((index % 10)) ;;
      n | t) value=0 ;;
      r) value=$sa_restarts ;;
      s) value='batch' ;;
      N) value=$(sa_become uname -n) value=${value%%.*} ;;
      u) value=$sa_user ;;
      x) value=$sa_job_name ;;
      %) value=% ;;
      *) value=%${BASH_REMATCH[2]}${BASH_REMATCH[3]} ;;
    esac
    [[ ${BASH_REMATCH[3]} != [jJAabntr] ]] || printf -v value "%0${BASH_REMATCH[2]:0:2}d" "$value"
    name+=${BASH_REMATCH[1]}$value rest=${BASH_REMATCH[4]}
  done
  printf %s "$name$rest"
}

# Makes DESCRIPTOR the command's way to FILE, which is emptied unless the job appends.
sa_open_file() { # DESCRIPTOR FILE IS_SHARED
  [ ! -e "$2" ] || [ -f "$2" ] || return 0 # such as /dev/null
  if ! { sa_tool mkdir -p -- "${2%/*}/" && : >>"$2"; } 2>/dev/null; then
    echo "slurm-action: $2 cannot be written, so the output goes only to this log." >&2
    return
  fi
  [ -n "$sa_appends" ] || : >|"$2"
  if [ -n "$3" ]; then # Other shards write to the file too, and their lines must not reach this one's log.
    eval "exec $1> >(sa_copy_to \"\$2\")"
  else
    sa_follow "$2"
    eval "exec $1>>\"\$2\""
  fi
}

sa_copy_to() { # FILE
  trap '' "${sa_signals[@]}"
  sa_become tee -a -- "$1" 7>&- 8>&-
}

# The command writes straight to its own file, so that it can read at once what it has printed.
# tail copies the file to the log, and ends after this shell.
sa_follow() { # FILE
  local skip=0
  [ -z "$sa_appends" ] || skip=$(sa_bytes "$1")
  set -m
  (sa_drop_mark; trap '' "${sa_signals[@]}" && PATH=$PATH:/usr/bin:/bin exec tail -c +$((skip + 1)) -f -s 0.1 --pid=$$) \
    <"$1" 2>/dev/null &
  set +m
  echo "$! $skip" 2>/dev/null >>"$sa_scratch/followers" || :
}
