# shellcheck shell=bash
# rsync's way to the cluster: ssh, less what the login prints before the marker.
# rsync would take a banner for a broken protocol.
set -o pipefail
ssh -F "$SA_SSH_CONFIG" -o ControlMaster=no -o ProxyCommand=false "$@" | {
  while IFS= read -r line && [[ $line != *"$SA_BEGIN" ]]; do :; done
  exec cat
}
