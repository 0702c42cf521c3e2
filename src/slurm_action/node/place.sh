# The batch script of a job that keeps its place. Slurm stores it, so it holds nothing of any run. The run
# that has the place makes a folder of its own the job's working directory.

# If that folder is gone, Slurm starts the job in /tmp. Another user could also have made a new folder of the
# same name, so its owner is checked. sa_owner is the user's id as the filesystem shows it.
sa_is_in_its_folder() { [[ $PWD == *.place && -e start ]] && [[ -O . || $(stat -c %u .) == "$sa_owner" ]]; }

for _ in 1 2 3; do # a lagging filesystem may hide it
  ! sa_is_in_its_folder || break
  sleep 1
  sa_place=${sa_place:-$(timeout 3 squeue -h -j "$SLURM_JOB_ID" -o %Z)}
  ls "${sa_place%/*}" "$sa_place" >/dev/null # makes NFS look again
  cd -- "${sa_place:-.}" || continue
done 2>/dev/null
sa_is_in_its_folder || exit 1
# shellcheck source=/dev/null
source ./start
