#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=00:10:00
# Usage: sbatch job.sbatch [SEED]. To compare two jobs: samebits diff traces/JOB traces/OTHER_JOB
set -euo pipefail

# The script runs on the job's first node, which also gets rank 0.
export MASTER_ADDR=$SLURMD_NODENAME MASTER_PORT=${MASTER_PORT:-29500} SEED=${1:-0}
mkdir -p "traces/$SLURM_JOB_ID"

# The single quotes leave SLURM_PROCID to each task, so that each rank has a trace of its own.
srun bash -c 'exec samebits record --portable --seed "$SEED" \
    -o "traces/$SLURM_JOB_ID/$SLURM_PROCID.trace" train_ranks.py'
