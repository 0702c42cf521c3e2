# shellcheck shell=bash
# Runs the preflight on this node, and prints `probe=NODE CODE`. Its own output goes to the log.
# Arguments: the node's name, the path of timeout, seconds, and the command.
sa_node=$1 sa_timeout=$2 sa_seconds=$3
shift 3

if [ "$1" = python ]; then # the built-in probe
  shift
  for sa_each in python3 /usr/bin/python3 /usr/libexec/platform-python ''; do
    [ -z "$sa_each" ] || ! "$sa_each" -c 'import ctypes; f""' 2>/dev/null || break
  done
  if [ -z "$sa_each" ]; then
    echo "slurm-action: builtin:gpu needs Python 3.6 or newer on $sa_node; load one in setup" >&2
    echo "probe=$sa_node 127"
    exit
  fi
  set -- "$sa_each" -I "$@"
fi

# timeout leaves this process group, so a signal has to be handed to it.
"${sa_timeout:-timeout}" -k 2 "$sa_seconds" "$@" >&2 &
trap 'kill $!' TERM
wait $! 2>/dev/null
echo "probe=$sa_node $?"
