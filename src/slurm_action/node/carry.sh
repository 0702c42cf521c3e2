# Part of stages.sh, for a job with srun or container. An image sets variables of its own, and srun runs the
# site's prolog again. So the variables that must beat those travel under other names, to unpack.sh.

declare -A sa_before_setup
sa_kept_names=() # the launcher's own variables that must keep their values

sa_note_variables() {
  local sa_name IFS=$'\n'
  for sa_name in $(compgen -e); do sa_before_setup[$sa_name]=${!sa_name}; done
}

# Adds unpack.sh to sa_launcher, with all that the action, setup and the workflow have set or unset.
sa_carry_variables() { # SHELL
  local sa_name sa_extra sa_front sa_set='' sa_prepend='' sa_unset='' IFS=:
  local -A sa_is_workflows
  sa_front=${sa_front_of_path[*]} IFS=$'\n'
  for sa_name in "${sa_workflow_names[@]}" "${!GITHUB_@}"; do sa_is_workflows[$sa_name]=1; done
  for sa_name in $(compgen -e); do
    case $sa_name in _ | PWD | OLDPWD | SHLVL | *[!A-Za-z0-9_]*) continue ;; esac
    ! sa_is_the_launchers "$sa_name" || continue
    if [ -n "$sa_uses_container" ] && sa_is_search_path "$sa_name" &&
      [[ $sa_name == PATH || -z ${sa_is_workflows[$sa_name]} ]]; then
      # The rest of it names the node's folders, where the image has its own.
      sa_find_extra "${!sa_name}" "${sa_before_setup[$sa_name]}"
      [ "$sa_name" != PATH ] || { sa_find_extra "$sa_extra" "$sa_front" && sa_extra=$sa_front${sa_front:+${sa_extra:+:}}$sa_extra; }
      [ -z "$sa_extra" ] || { export "_SLURM_ACTION_CARRIED_$sa_name=$sa_extra" && sa_prepend+=" $sa_name"; }
    elif [[ -n ${sa_is_workflows[$sa_name]} || ${sa_before_setup[$sa_name]+=}${sa_before_setup[$sa_name]} != "=${!sa_name}" ]]; then
      export "_SLURM_ACTION_CARRIED_$sa_name=${!sa_name}" && sa_set+=" $sa_name"
    fi
  done
  for sa_name in "${sa_kept_names[@]}"; do
    export "_SLURM_ACTION_CARRIED_$sa_name=${!sa_name}" && sa_set+=" $sa_name"
  done
  for sa_name in "${!sa_before_setup[@]}"; do
    [[ $sa_name == *[!A-Za-z0-9_]* || -n ${!sa_name+set} ]] || sa_is_the_sites "$sa_name" ||
      sa_is_search_path "$sa_name" || sa_unset+=" $sa_name"
  done
  sa_launcher+=("$1" "$sa_shared_code/unpack.sh" "$sa_set" "$sa_prepend" "$sa_unset")
}
