# shellcheck shell=bash disable=SC2034,SC2154
# Part of stages.sh, for a job with srun or container: the ways to start a job step.

# Sets sa_srun to the words that start each of the job's tasks. Slurm 22.05 does not hand --cpus-per-task on.
sa_srun_each_task() {
  sa_srun=(srun --export=ALL ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"})
}

# Sets sa_srun to the words that start one task on this node, with all of the node's share.
# A step that names no GPUs would ask this node for those of all nodes.
sa_srun_here() {
  local name
  sa_srun=(env)
  for name in SLURM_{GPUS,GPUS_PER_{NODE,TASK},TRES_PER_TASK,NTASKS_PER_GPU,{GPU,TRES}_BIND,CPUS_PER_GPU,DISTRIBUTION,HOSTFILE}; do
    sa_srun+=(-u "$name")
  done
  sa_srun+=(srun --export=ALL --nodes=1 --ntasks=1 --ntasks-per-node=1 "--nodelist=$sa_node" --whole --overlap --mpi=none)
  [ "${SLURM_GPUS_ON_NODE:-0}" = 0 ] || sa_srun+=("--gpus=$SLURM_GPUS_ON_NODE")
}
