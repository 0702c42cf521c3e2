# The batch script of an array. The runner has linked each index to an attempt's folder, and the task turns
# into that attempt's wrapper.
set +eu
sa_array_task=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID sa_attempt=$sa_array/$SLURM_ARRAY_TASK_ID

if [ ! -e "$sa_attempt/wrapper" ] && ! sa_sees "$sa_attempt/wrapper"; then
  echo "slurm-action: $SLURMD_NODENAME cannot see the job folder $sa_folder" >&2
  exit 1
fi

# After a requeue, the link leads to the attempt that this task has claimed, until the runner turns it to the
# next. It does so while the task is queued, so the wait is only for a lagging filesystem.
SECONDS=0
while [ "${SLURM_RESTART_COUNT:-0}" != 0 ] && [ "$SECONDS" -lt 30 ] && [ ! -e "$sa_folder/result.json" ] &&
  read -r sa_holder <"$sa_attempt/claim" && [ "$sa_holder" = "$sa_array_task" ]; do
  sa_tool sleep 1
  sa_tool ls "$sa_array" >/dev/null # makes NFS look again
done 2>/dev/null

SECONDS=0
# shellcheck source=/dev/null
source "$sa_attempt/wrapper"
