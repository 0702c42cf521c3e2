# shellcheck shell=bash disable=SC2034,SC2154
# Part of stages.sh, for a job on Slurm: the ways to start a job step.

# Sets sa_srun to the words that start each of the job's tasks. Slurm 22.05 does not hand --cpus-per-task on.
# When one task fails, the others would wait for it until the time limit.
sa_srun_each_task() {
  sa_srun=(srun --export=ALL --kill-on-bad-exit=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"})
}

# How the job has laid out its own tasks and GPUs. srun would apply these to any other step too.
sa_layout=(SLURM_{GPUS,GPUS_PER_{NODE,TASK},TRES_PER_TASK,NTASKS_PER_GPU,{GPU,TRES}_BIND,CPUS_PER_GPU,DISTRIBUTION,HOSTFILE})

# Sets sa_srun to the words that start one task on this node, with all of the node's share.
# A step that names no GPUs would ask this node for those of all nodes.
sa_srun_here() {
  local name
  sa_srun=(env)
  for name in "${sa_layout[@]}"; do
    sa_srun+=(-u "$name")
  done
  sa_srun+=(srun --export=ALL --nodes=1 --ntasks=1 --ntasks-per-node=1 "--nodelist=$sa_node" --whole --overlap --mpi=none)
  [ "${SLURM_GPUS_ON_NODE:-0}" = 0 ] || sa_srun+=("--gpus=$SLURM_GPUS_ON_NODE")
}

# After a failure: can each node still start a task? mpiexec hides what srun says about one that cannot.
# Slurm's own line goes to the log, where the runner reads it. Any other trouble here blames nobody.
sa_check_launch() (
  unset "${sa_layout[@]}"
  set -- --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1
  set -- "$@" --overlap --gres=none --mpi=none --input=none --immediate=5 --job-name=launch-check /bin/true
  sa_slurm 30 "$BASH" -c 'exec srun "$@" 2>&1' srun "$@" | sa_tool grep 'Task launch for .* failed on node'
)
