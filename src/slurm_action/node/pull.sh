# Part of stages.sh, for a registry's image: one job pulls it, and all shards and steps use that file.
#
# The job that creates NAME.N.claim pulls into NAME.N.sif or NAME.N.sqsh. It keeps rewriting the claim, and
# leaves the result there. After a failure, or if the claim stands still, the turn goes to N+1. No file is
# renamed and no name is used twice, so NFS cannot show half an image.

sa_tell() { printf '%-30s\n' "$*" 1<>"$sa_turn.claim"; }

# A registry answers a private image's name as it does a wrong one. Any other failure may pass.
sa_why_not_pulled() {
  local wrong='(manifest|name)[ _](unknown|invalid)|unauthorized|: denied: |(code:?|error:?) 40[134]\b'
  wrong+='|(invalid|parse|parsing) (image )?(reference|name)|unsupported transport|no child with platform'
  if sa_tool grep -Eiq "$wrong" "$sa_turn.log"; then echo not-in-registry; else echo pull-failed; fi
}

# Prints how many KiB a pull has read. It prints nothing where standing still would prove nothing: while a
# child such as mksquashfs is at work, and with pyxis, where slurmstepd pulls.
sa_pull_progress() { # PID
  local children bytes
  [ "$sa_runtime" = apptainer ] && children=$(sa_become cat "/proc/$1"/task/*/children) && [ -z "$children" ] &&
    read -r _ bytes <"/proc/$1/io" && echo $((bytes >> 10))
} 2>/dev/null

# Singularity reads only its own spelling, and Apptainer warns of that one where it stands alone.
sa_spell_credentials_both_ways() {
  local part apptainers singularitys value
  for part in USERNAME PASSWORD; do
    apptainers=APPTAINER_DOCKER_$part singularitys=SINGULARITY_DOCKER_$part
    value=${!apptainers:-${!singularitys}}
    [ -z "$value" ] || export "$apptainers=$value" "$singularitys=$value"
  done
}

sa_pull() ( # FILE
  local beats=0 pid progress before='' still=0
  trap 'sa_tell abandoned; exit 143' TERM INT
  if [ "$sa_runtime" = pyxis ]; then
    sa_pull_with_pyxis "$1"
  else
    sa_spell_credentials_both_ways
    sa_puller=("$sa_apptainer" pull "$1" "$sa_apptainer_source")
  fi
  "${sa_puller[@]}" </dev/null >"$sa_turn.log" 2>&1 &
  pid=$!
  while kill -0 "$pid" 2>/dev/null; do
    sa_tool sleep 0.2
    ((beats++ % 10 == 0)) || continue
    sa_tell pulling "$beats"
    if progress=$(sa_pull_progress "$pid") && [ "$progress" = "$before" ]; then still=$((still + 2)); else still=0; fi
    before=$progress
    [ "$still" -ge "$sa_longest_stall" ] || continue
    echo "slurm-action: The pull was ended, as nothing had arrived for $still s." >>"$sa_turn.log"
    kill -KILL "$pid"
  done
  if wait "$pid" 2>/dev/null && [ -s "$1" ]; then sa_tell pulled; else sa_tell "$(sa_why_not_pulled)"; fi
)

# Sets `state` to how the pull ended, and `waited` if that was not known at once. No clocks are compared.
sa_await_pull() {
  local beat last='' still=0
  while [ "$still" -lt "$sa_patience" ]; do
    state='' beat=''
    read -r state beat <"$sa_turn.claim"
    [[ $state =~ ^(pulled|abandoned|not-in-registry|pull-failed)$ ]] && return
    if [ "$beat" = "$last" ]; then still=$((still + 1)); else still=0 last=$beat; fi
    waited=1
    sa_tool sleep 1
    sa_tool ls "${sa_turn%/*}" >/dev/null # makes NFS look again
  done
  state=abandoned
} 2>/dev/null

# Sets sa_image, or else sa_problem. Jobs that waited for a pull share its failure, and a retry pulls again.
sa_get_image() {
  local ending=sif number state waited sa_turn IFS=' '
  [ "$sa_runtime" != pyxis ] || ending=sqsh
  sa_tool mkdir -p -- "${sa_cached%/*}"
  for ((number = 1; ; number++)); do
    sa_turn=$sa_cached.$sa_runtime.$number waited=''
    if (set -o noclobber && : >"$sa_turn.claim") 2>/dev/null; then
      echo "slurm-action: Pulling $sa_apptainer_source on $sa_node." >&2
      sa_pull "$sa_turn.$ending"
      waited=1
    elif ! sa_tool ls "${sa_turn%/*}" >/dev/null || [ ! -e "$sa_turn.claim" ]; then
      sa_problem=pull-failed
      echo "slurm-action: $sa_turn.claim cannot be created." >&2
      return 1
    fi
    sa_await_pull
    if [ "$state" = pulled ]; then
      sa_tool ls "${sa_turn%/*}" >/dev/null
      sa_image=$sa_turn.$ending
      return
    elif [ -n "$waited" ] && [ "$state" != abandoned ]; then
      sa_tool tail -n 20 -- "$sa_turn.log" >&2
      sa_problem=$state
      return 1
    fi
  done
}
