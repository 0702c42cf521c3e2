# The file `start` that place.sh finds: it gives the job this run's variables, and turns into its wrapper.
# sa_sent_first has the few variables that Slurm was given, perhaps by an earlier run.

sa_value_among() { # NAME ENTRY...
  local sa_entry
  sa_value=''
  for sa_entry in "${@:2}"; do [[ $sa_entry != "$1="* ]] || sa_value=${sa_entry#*=}; done
}

# A prolog has made its PATH=/site/bin:$PATH from the value that Slurm was given, and not from this run's.
sa_rebase_search_paths() {
  local sa_index sa_variable sa_now sa_before sa_value
  for sa_index in "${!sa_added[@]}"; do
    sa_variable=${sa_added[sa_index]%%=*} sa_now=${sa_added[sa_index]#*=}
    [[ $sa_variable == *PATH ]] || continue
    sa_value_among "$sa_variable" "${sa_sent_first[@]}"
    sa_before=:$sa_value: sa_now=:$sa_now:
    sa_value_among "$sa_variable" "${sa_entries[@]}"
    [[ $sa_now == *"$sa_before"* ]] || continue
    sa_now=${sa_now%%"$sa_before"*}:$sa_value:${sa_now#*"$sa_before"}
    sa_added[sa_index]=$sa_variable=${sa_now:1:${#sa_now}-2}
  done
}

# Slurm was given no TMPDIR, and has set /tmp. It would have made this run's, and kept it if that works.
sa_prefer_own_temporary_folder() {
  local sa_value
  sa_value_among TMPDIR "${sa_entries[@]}"
  [[ -n $sa_value && $TMPDIR == /tmp ]] || return 0
  [ -e "$sa_value" ] || sa_tool mkdir -m 700 -- "$sa_value"
  [[ ! -d $sa_value || ! -w $sa_value ]] || sa_added+=("TMPDIR=$sa_value")
} 2>/dev/null

sa_sees "$sa_wrapper" && sa_sees "$PWD/sent" || exit 1
umask "$sa_umask"
sa_bash=$BASH sa_entries=()
while IFS= read -r -d '' sa_each; do sa_entries+=("$sa_each"); done <sent || exit 1
sa_find_sites_changes < <(printf '%s\0' "${sa_sent_first[@]}")
sa_rebase_search_paths
sa_prefer_own_temporary_folder
sa_added+=("${sa_as_submitted[@]}")
sa_export_entries
# Bash reads a script as it goes, but a sourced file at once.
# shellcheck disable=SC2016
exec "$sa_bash" -c 'source "$0"' "$sa_wrapper"
