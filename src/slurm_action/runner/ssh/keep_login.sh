# shellcheck shell=bash
# Runs on the CI runner between an allocation's steps, after the sa_* settings and node/common.sh. See
# kept_login.py. The agent ends with this process, and so does the login, which watches the lifeline.
set +eu
: "${sa_login?}" "${sa_allocation?}" "${sa_patience?}"
trap '[ -z "$SSH_AGENT_PID" ] || kill "$SSH_AGENT_PID"; rm -rf -- "$sa_login"' EXIT
exec 7<>"$sa_login/lifeline" || exit
sa_still=0 sa_missing=0 sa_last=''
while [ -p "$sa_login/lifeline" ] && [ "$sa_still" -lt "$sa_patience" ]; do
  sleep 1 7>&-
  read -r sa_lease <"$sa_allocation/lease" # A running step renews it.
  if [ "$sa_lease" = "$sa_last" ]; then sa_still=$((sa_still + 1)); else sa_still=0 sa_last=$sa_lease; fi
  sa_note=''
  read -r -d '' sa_note <"$sa_allocation/login.json"
  # The file names another login, or is gone. A filesystem that is away for a while means neither.
  if [[ $sa_note != *"$sa_login"* ]] && { [ -n "$sa_note" ] || sa_is_removed "$sa_allocation/login.json"; }; then
    sa_missing=$((sa_missing + 1))
  else
    sa_missing=0
  fi
  # The workflow job is over, or the run gave up, and no login node has confirmed a release.
  if [ "$sa_missing" -ge 3 ] || [ -e "$sa_allocation/result.json" ]; then
    bash "$sa_login/release.sh" 7>&- &
    for _ in {1..60}; do
      kill -0 $! || exit
      sleep 1 7>&-
    done
    kill $!
    exit
  fi
done
