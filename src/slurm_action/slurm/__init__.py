"""All of Slurm's commands, options, words and quirks. node/slurm.sh has those that a node needs."""
