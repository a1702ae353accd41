#!/bin/bash
# One rank on each node:  sbatch --nodes 8 tools/train.slurm RUN/config.py [key=value ...]
#
# The graph and the checkpoint folder must be on a disk that all nodes share. If the job runs out of
# time, is pre-empted or loses a node, the same command resumes from the last checkpoint.
#
# Ranks trust their network. Each uses the interface through which it reaches rank 0's address: the
# first that `hostname -I` prints there. To choose another network, set SUBNET to the start of its
# addresses, as in  SUBNET=10.1. sbatch ...
#
#SBATCH --job-name=pbg_rs
#SBATCH --time=24:00:00
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# This script runs on the first node, as rank 0 does. That node's name may mean loopback there.
address=
for own in $(hostname -I); do
    if [[ -z $address && $own == "${SUBNET:-}"* && $own != *:* ]]; then address=$own; fi
done
: "${address:?this node has no IPv4 address that starts with SUBNET}"
port=$((20000 + SLURM_JOB_ID % 10000))

# The single quotes leave SLURM_PROCID for each task to expand.
srun --kill-on-bad-exit --cpu-bind=none \
    bash -c 'exec torchbiggraph_train "$1" --rank "$SLURM_PROCID" -p "${@:2}"' _ "$@" \
    "num_machines=$SLURM_JOB_NUM_NODES" "distributed_init_method=tcp://$address:$port"
