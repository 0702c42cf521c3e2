# shellcheck shell=bash disable=SC2154
# Stands in front of srun for pyxis 0.24, after its args.c and pyxis_slurmstepd.c. It checks the options as
# pyxis does, and runs the task on the host with IN_IMAGE set. The "registry" has example.org#team/image:1.
fail() { echo "slurmstepd: error: pyxis: $*" >&2 && exit 1; }
[ "$1" != --help ] || echo "      --container-image=[USER@][REGISTRY#]IMAGE[:TAG]|PATH"
others=() image='' save='' mounts=''
while [[ $1 == -* ]]; do
  case $1 in
    --container-image=*) image=${1#*=} ;;
    --container-save=*) save=${1#*=} ;;
    --container-mounts=*) mounts=${1#*=} ;;
    --container-workdir=*) others+=("--chdir=${1#*=}") ;;
    *) others+=("$1") ;;
  esac
  shift
done
set -- "${others[@]}" "$@"
if [ -n "$image" ]; then
  IFS=, read -r -a entries <<<"$mounts"
  for entry in "${entries[@]}"; do
    [[ $entry =~ ^([./][^:]*)(:[./][^:]*(:[a-z+]*)?)?$ ]] || fail "--container-mounts: invalid format: $entry"
    [ -e "${BASH_REMATCH[1]}" ] || fail "--container-mounts: source path does not exist: ${BASH_REMATCH[1]}"
  done
  if [[ $image == [./]* ]]; then
    [ -s "$image" ] || fail "failed to create container filesystem for image: $image"
  elif [ "$image" != 'example.org#team/image:1' ]; then
    fail "failed to import docker image: $image"
  fi
  [ -z "$save" ] || echo squashfs >"$save"
  for name in LANG LANGUAGE LC_ALL; do [[ ,$PYXIS_CONTAINER_ENV, == *,$name,* ]] || unset "$name"; done
  export IN_IMAGE=$image
fi
