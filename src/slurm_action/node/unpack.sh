# shellcheck shell=sh
# The other half of carry.sh. It runs in the container or in srun's task, and then becomes the command.
# Arguments: the names to set, the search paths to add to, the names to unset, and the command.
sa_has='' sa_value='' sa_own=''
for sa_name in $1 $2; do
  eval "sa_has=\${_SLURM_ACTION_CARRIED_$sa_name+set} sa_value=\$_SLURM_ACTION_CARRIED_$sa_name sa_own=\$$sa_name"
  [ -n "$sa_has" ] || continue # the site has told the runtime to drop all variables
  unset "_SLURM_ACTION_CARRIED_$sa_name"
  case "$2 " in *" $sa_name "*) sa_value=$sa_value${sa_own:+:}$sa_own ;; *)
    # Apptainer puts the GPU's driver there.
    case $sa_name=:$sa_own: in LD_LIBRARY_PATH=*:/.singularity.d/libs:*) sa_value=$sa_value${sa_value:+:}/.singularity.d/libs ;; esac
    ;;
  esac
  export "$sa_name=$sa_value"
done
for sa_name in LANG LANGUAGE LC_ALL; do
  eval "sa_value=\${$sa_name-\$_SLURM_ACTION_NODES_$sa_name}"
  unset "_SLURM_ACTION_NODES_$sa_name"
  [ -z "$sa_value" ] || export "$sa_name=$sa_value"
done
for sa_name in $3; do unset "$sa_name"; done
shift 3
exec "$@"
