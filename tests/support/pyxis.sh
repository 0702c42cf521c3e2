# shellcheck shell=bash disable=SC2154
# Stands in front of srun or sbatch for pyxis 0.24, after its args.c and pyxis_slurmstepd.c, with enroot 3.
# It checks the options as they do, and runs the task on the host with IN_IMAGE set, and with the options
# that it has taken in PYXIS_TOOK. The "registry" has example.org#team/image, as tag 1 and as digest ab12.
# That image starts in /usr, sets LANGUAGE, and has an entrypoint that sets ENTERED.
shopt -s extglob
fail() { echo "slurmstepd: error: pyxis: $*" >&2 && exit 1; }
[ "$1" != --help ] || echo "      --container-image=[USER@][REGISTRY#]IMAGE[:TAG]|PATH"
declare -A given
others=() took=()
if [[ $0 == *sbatch ]]; then # the whole batch script would be in the container
  ! grep -qsE '^#SBATCH "?--container-(image|name)' "${@: -1}" || export IN_IMAGE=by-sbatch
  [[ $* != *--container-@(image|name)* && -z $PYXIS_CONTAINER_IMAGE$PYXIS_CONTAINER_NAME ]] || export IN_IMAGE=by-sbatch
  exec "$real" "$@"
fi
while [[ $1 == -* ]]; do
  name=${1#--container-} name=${name%%=*}
  case $1 in
    --container-@(image|mounts|workdir|name|save|env|unshare)=*)
      [ -n "${1#*=}" ] || fail "--container-$name: argument required"
      [[ $name == @(mounts|env|unshare) || ${given[$name]:-${1#*=}} == "${1#*=}" ]] ||
        fail "--container-$name specified multiple times"
      given[$name]=${1#*=} took+=("$1")
      ;;
    --?(no-)container-@(mount-home|remap-root|entrypoint) | --container-@(entrypoint-log|writable|readonly))
      given[$name]=1 took+=("$1")
      ;;
    *) others+=("$1") ;;
  esac
  shift
done
for name in image mounts workdir name save env; do
  variable=PYXIS_CONTAINER_${name^^}
  given[$name]=${given[$name]:-${!variable}}
done
image=${given[image]}
if [ -n "$image" ]; then
  IFS=, read -r -a entries <<<"${given[mounts]}"
  for entry in "${entries[@]}"; do
    [[ $entry =~ ^([./][^:]*|tmpfs|umount)(:[./][^:]*(:[a-z+]*)?)?$ ]] || fail "--container-mounts: invalid format: $entry"
    [[ $entry != /* || -e ${BASH_REMATCH[1]} ]] || fail "--container-mounts: source path does not exist: ${BASH_REMATCH[1]}"
  done
  content=squashfs
  if [[ $image == [./]* ]]; then
    [ -s "$image" ] || fail "failed to create container filesystem for image: $image"
    content=$(<"$image")
  elif [[ $image == *@sha256:* ]]; then
    fail "[ERROR] Invalid image reference: docker://$image"
  elif [[ $image != 'example.org#team/image:'@(1|sha256:ab12) ]]; then
    fail "[ERROR] URL $image returned error code: 404 Not Found"
  fi
  # pyxis turns the entrypoint off with a file in the container, and that file is saved too.
  [ -n "${given[entrypoint]}" ] || content=skips-its-entrypoint
  [ "$content" = skips-its-entrypoint ] || export ENTERED=1
  [ -z "${given[save]}" ] || echo "$content" >"${given[save]}"
  if [[ ${given[name]} == *:create ]]; then
    mkdir "$HOME/pyxis_${given[name]%:*}" || fail '"create" flag was passed to --container-name but the container already exists'
  fi
  for name in LANG LANGUAGE LC_ALL; do [[ ,${given[env]}, == *,$name,* ]] || unset "$name"; done
  export IN_IMAGE=$image PYXIS_TOOK=${took[*]} LANGUAGE=${LANGUAGE:-the-images}
  others+=("--chdir=${given[workdir]:-/usr}")
fi
set -- "${others[@]}" "$@"
