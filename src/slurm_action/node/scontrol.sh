#!/bin/sh
# shellcheck shell=sh
# First on the PATH in a later piece of an array. A script that saves and requeues itself names its task by the
# whole array's id. Slurm would refuse that, or requeue an earlier attempt, and the script would exit 0 unfinished.
seen=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID here=${0%/*}:
for word; do
  shift
  case $word in "$seen" | *="$seen") word=${word%"$seen"}${_SLURM_ACTION_TASK:-$seen} ;; esac
  set -- "$@" "$word"
done
case $PATH in *"$here"*) PATH=${PATH%%"$here"*}${PATH#*"$here"} ;; esac
exec scontrol "$@"
