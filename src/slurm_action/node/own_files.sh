# Part of stages.sh, for a job with --output or --error: names those files, and copies them to the log.

# Fills in a pattern of --output or --error, such as run-%j.log.
sa_file_name() {
  local rest=$1 name='' value pattern='^([^%]*)%([0-9]*)(.)(.*)$'
  local index=${sa_array_index:-4294967294} # Slurm's number for "no array"
  [[ $rest != [Nn][Oo][Nn][Ee] ]] || rest=/dev/null
  [[ $rest != *\\* ]] || { printf %s "${rest//\\/}" && return; }
  while [[ $rest =~ $pattern ]]; do
    case ${BASH_REMATCH[3]} in
      j | J) value=$sa_job ;;
      A) value=${sa_array_id:-$sa_job} ;;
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

# The command writes straight to its own file, so that it can read at once what it has printed.
# tail copies the file to the log, and ends after this shell.
sa_follow() { # FILE
  local skip=0
  [ ! -e "$1" ] || [ -f "$1" ] || return 1 # such as /dev/null
  if ! { sa_tool mkdir -p -- "${1%/*}/" && : >>"$1"; } 2>/dev/null; then
    echo "slurm-action: $1 cannot be written, so the output goes only to this log." >&2
    return 1
  fi
  if [ -n "$sa_appends" ]; then skip=$(sa_bytes "$1"); else : >|"$1"; fi
  set -m
  (sa_drop_mark; trap '' "${sa_signals[@]}" && PATH=$PATH:/usr/bin:/bin exec tail -c +$((skip + 1)) -f -s 0.1 --pid=$$) \
    <"$1" 2>/dev/null &
  set +m
  echo "$! $skip" 2>/dev/null >>"$sa_scratch/followers" || :
}
