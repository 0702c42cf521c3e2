# The batch script of a job that keeps its place. Slurm stores it, so it holds nothing of any run. The run
# that has the place makes a folder of its own the job's working directory. If that folder is gone, Slurm
# starts the job in the temporary folder, where anybody could have put a file.
[[ $PWD == *.place ]] || exit 1
# shellcheck source=/dev/null
source ./start
