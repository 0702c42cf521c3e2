# shellcheck shell=bash
# Runs in a login shell on the cluster, after find_python.sh and the sa_* settings.
# Makes this workflow job's folder, and says where things are.
set +eu
: "${sa_root?}" "${sa_key?}" "${sa_new_id?}" "${sa_version?}" "${sa_begin?}"
sa_root=${sa_root#\~/}
printf '\n%s' "$sa_begin"
echo "python=$(sa_find_python "$SLURM_ACTION_PYTHON" | grep '^/')"
echo "rsync=$(type -P rsync)"
cd && mkdir -p -- "$sa_root" && cd -- "$sa_root" &&
  (umask 077 && mkdir -p "$sa_key") && mkdir -p "$sa_key"/{workspace,"runner/$sa_version"} && touch "$sa_key/.in-use" &&
  { [ -s "$sa_key/.id" ] || echo "$sa_new_id" >"$sa_key/.id"; } && echo "id=$(<"$sa_key/.id")" &&
  echo "home=$PWD/$sa_key"
[ ! -e "$sa_key/runner/$sa_version/slurm_action/.whole" ] || echo has_program=yes
exit 0
