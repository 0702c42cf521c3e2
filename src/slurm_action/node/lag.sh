# shellcheck shell=bash
# The node's half of the measurement that lag.py describes. It prints one line, and never fails the job.
# doctor puts sa_folder, sa_limit and sa_tick above this text.
set +e
: "${sa_folder?}" "${sa_limit?}" "${sa_tick?}"
PATH=$PATH:/usr/bin:/bin
beats=0

beat() {
  beats=$((beats + 1))
  printf . >>"$sa_folder/node.log"
  : >"$sa_folder/node.$beats"
  sleep "$sa_tick"
}

# As in a run, a miss is followed by a listing, which makes NFS look again.
exists() {
  [ -e "$sa_folder/$1" ] || { ls "$sa_folder" >/dev/null && [ -e "$sa_folder/$1" ]; }
}

runners_log() { cat "$sa_folder/runner.log" 2>/dev/null; }

# The runner answers once it has seen a beat, so this wait holds the lag of both directions.
SECONDS=0
until exists runner.1; do
  if [ "$SECONDS" -gt $((2 * sa_limit + 2)) ]; then
    echo "lag: no answer"
    exit 0
  fi
  beat
done

next=1
while exists "runner.$next"; do next=$((next + 1)); done
log=$(runners_log) new_file='' appended='' SECONDS=0
until [[ $new_file && $appended ]] || [ "$SECONDS" -gt "$sa_limit" ]; do
  beat
  if [ -z "$new_file" ] && exists "runner.$next"; then new_file=$SECONDS; fi
  if [ -z "$appended" ] && [ "$(runners_log)" != "$log" ]; then appended=$SECONDS; fi
done
echo "lag: ${new_file:-$SECONDS} ${appended:-$SECONDS}"
