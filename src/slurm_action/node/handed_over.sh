# For work that is handed to a job which Slurm began with other variables: an allocation's step, or a run
# that has taken over a place in the queue. The work gets its own variables, with Slurm's changes on top.

# Finds what Slurm and the site's prolog have set, changed and unset in this job's environment, and exports
# nothing of it any more. It reads the variables that Slurm was given, each ending in a zero byte.
sa_find_sites_changes() {
  local -A sa_sent
  sa_added=() sa_removed=()
  while IFS= read -r -d '' sa_each; do sa_sent[${sa_each%%=*}]=$sa_each; done
  for sa_each in "${!sa_sent[@]}"; do
    [[ $sa_each == BASH_FUNC_* || ${sa_sent[$sa_each]} != *=* || -n ${!sa_each+set} ]] || sa_removed+=("$sa_each")
  done
  for sa_each in $(compgen -e); do
    export -n "${sa_each?}"
    case $sa_each in _ | SHLVL | PWD | OLDPWD) continue ;; esac
    sa_is_always_the_sites "$sa_each" ||
      [[ ${sa_sent[$sa_each]} != "$sa_each" && ${sa_sent[$sa_each]} != "$sa_each=${!sa_each}" ]] || continue
    sa_added+=("$sa_each=${!sa_each}")
  done
}

# Exports the work's variables, sa_entries. `env -i NAME=VALUE` would show them to every user of the node.
sa_export_entries() {
  local sa_each
  for sa_each in "${sa_entries[@]}" "${sa_added[@]}"; do
    if [[ $sa_each =~ ^BASH_FUNC_([[:alnum:]_:.-]+)(%%|\(\))=(\(\)\ \{.*) ]]; then # such as module
      sa_each=${BASH_REMATCH[1]}
      eval "$sa_each ${BASH_REMATCH[3]}" && builtin export -f "${sa_each?}"
    else
      builtin export "${sa_each?}"
    fi
  done
  builtin unset -v "${sa_removed[@]}"
} 2>/dev/null
