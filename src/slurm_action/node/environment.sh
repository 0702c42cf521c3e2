# Part of stages.sh: the one place where a command's environment is put together, for every way to run.
#
# This shell starts with the runner machine's variables, as Slurm and its prolog have left them. A private
# file brings the secrets and what the workflow has set; model/environment.py writes it. Setup sees all of
# them, and afterwards the workflow's values are put back.

sa_workflow_names=() sa_workflow_values=() sa_front_of_path=() sa_odd_names=()

sa_is_search_path() { # NAME
  [[ $1 =~ ^(|MAN|C|PYTHON|(LD_)?LIBRARY_|PKG_CONFIG_|CMAKE_PREFIX_|[A-Z]+_INCLUDE_)PATH$ ]]
}

# Sets sa_extra to the entries of one list, such as a:b:c, that another lacks.
sa_find_extra() { # LIST OTHER
  local sa_rest=$1: sa_entry
  sa_extra=''
  while [ -n "$sa_rest" ]; do
    sa_entry=${sa_rest%%:*} sa_rest=${sa_rest#*:}
    [[ -z $sa_entry || :$2: == *:"$sa_entry":* ]] || sa_extra+=${sa_extra:+:}$sa_entry
  done
}

# Sets sa_value to a step's choice among the GPUs that Slurm granted. With 2,3 granted, 1 means the second
# of them, as it did on the runner, and so does 3.
sa_choose_gpus() { # WANTED GRANTED
  local IFS=, sa_wanted sa_granted sa_each sa_chosen=() sa_are_granted=1
  sa_value=$1
  [[ $1 =~ ^[0-9]{1,4}(,[0-9]{1,4})*$ ]] || return 0 # none at all, or a device by its UUID
  # shellcheck disable=SC2206
  sa_wanted=($1) sa_granted=($2)
  for sa_each in "${sa_wanted[@]}"; do
    [[ ,$2, == *,"$sa_each",* ]] || sa_are_granted=''
    [ -z "${sa_granted[10#$sa_each]}" ] || sa_chosen+=("${sa_granted[10#$sa_each]}")
  done
  if [ ${#sa_chosen[@]} = ${#sa_wanted[@]} ]; then sa_value=${sa_chosen[*]}; else [ -n "$sa_are_granted" ]; fi
}

sa_take_variable() { # RANK NAME VALUE
  local sa_value=$3
  case $1 in
    front-of-path) sa_front_of_path+=("$3") && return ;;
    odd-name) sa_odd_names+=("$2=$3") && return ;;
    machine)
      if [[ -z ${!2+set} || $2=${!2} == ENVIRONMENT=BATCH ]]; then export "$2=$3"; fi
      return
      ;;
    gpus | fewer-gpus)
      if [ -n "${!2}" ] && ! { [ "$1" = fewer-gpus ] && sa_choose_gpus "$3" "${!2}"; }; then
        [[ ${!2} == "$3" || $1.$sa_gpus_were_told == gpus.1 ]] || sa_note "granted=$2=${!2}"
        return
      fi
      ;;
  esac
  export "$2=$sa_value" && sa_workflow_names+=("$2") sa_workflow_values+=("$sa_value")
} 2>/dev/null # bash refuses a name such as UID

# Fails if the file is not whole.
sa_load_variables() {
  local sa_entry sa_name
  [ -n "$sa_has_private_variables" ] || return 0
  while IFS= read -r -d '' sa_entry && [ "$sa_entry" != end ]; do
    sa_name=${sa_entry#* }
    sa_take_variable "${sa_entry%% *}" "${sa_name%%=*}" "${sa_entry#*=}"
  done <"$sa_code/environment"
  sa_tool rm -f -- "$sa_code/environment" "$sa_shared_code/environment" 2>/dev/null
  [ "$sa_entry" = end ]
}

# A value that holds the workflow's is not always an addition: ARCHS="7.0 8.0" replaces 8.0. Setup's own text
# tells where it names the variable. What a module or another file does is judged by the variable's kind.
sa_setup_has_added() { # NAME VALUE
  local sa_text sa_now=${!1} sa_between=:
  [[ $sa_now == *"$2"* && $sa_now != "$2" ]] || return 1
  sa_text=$(<"$sa_code/setup.sh")
  if [[ $sa_text =~ \$\{?$1([^A-Za-z0-9_]|$)|(^|[^A-Za-z0-9_])$1\+= ]]; then # $NAME or NAME+=
    sa_between=':;, '
  elif [[ $sa_text =~ (^|[^A-Za-z0-9_])$1= ]]; then
    return 1
  elif [[ $1 =~ FLAGS|OPTS|OPTIONS|ARGS|LIBS|PATH|DIRS|BIND|PRELOAD ]]; then
    sa_between=':;, '
  fi
  [[ :$sa_now: == *["$sa_between"]"$2"["$sa_between"]* ]]
}

# Where setup has only added to the workflow's value, as modules do to search paths and flags, that stays.
sa_restore_variable() { # NAME VALUE
  local sa_now=${!1} sa_extra sa_value=$2
  if [ -e "$sa_code/setup.sh" ] && sa_setup_has_added "$1" "$2"; then
    sa_value=$sa_now
  elif sa_is_search_path "$1"; then # a module may also have moved or removed entries
    sa_find_extra "$2" "$sa_now"
    if [ -z "$sa_extra" ]; then
      sa_value=$sa_now
    elif sa_find_extra "$sa_now" "$2" && [ "$sa_extra" != "$sa_now" ]; then
      sa_value+=${sa_extra:+:}$sa_extra
    fi
  fi
  export "$1=$sa_value"
}

sa_restore_workflows_variables() {
  local sa_index sa_extra IFS=:
  for sa_index in "${!sa_workflow_names[@]}"; do
    sa_restore_variable "${sa_workflow_names[sa_index]}" "${sa_workflow_values[sa_index]}"
  done
  [[ ${#sa_front_of_path[@]} -gt 0 && $PATH: != "${sa_front_of_path[*]}":* ]] || return 0
  sa_find_extra "$PATH" "${sa_front_of_path[*]}"
  PATH=${sa_front_of_path[*]}${sa_extra:+:}$sa_extra
}

# Puts `env` before the launcher, to set the names that bash cannot hold. It reads each value from another
# variable, since every user of the node can read a command line.
sa_add_odd_names() {
  local sa_index sa_name sa_words='' sa_unsets=()
  [ ${#sa_odd_names[@]} -gt 0 ] || return 0
  if ! sa_tool env -S true 2>/dev/null; then
    echo "slurm-action: The variables ${sa_odd_names[*]%%=*} need coreutils 8.30 or newer on $sa_node." >&2
    return
  fi
  for sa_index in "${!sa_odd_names[@]}"; do
    export "_SLURM_ACTION_ODD_$sa_index=${sa_odd_names[sa_index]}"
    sa_unsets+=(-u "_SLURM_ACTION_ODD_$sa_index") sa_words+=" \${_SLURM_ACTION_ODD_$sa_index}"
  done
  sa_launcher=(/usr/bin/env "${sa_unsets[@]}" -S "--$sa_words" "${sa_launcher[@]}")
}
