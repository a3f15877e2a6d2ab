#!/usr/bin/env bash
# usage: sbatch [--nodes=N ...] tools/flowrun.sbatch GRAPH [flowrun's arguments]
# Trains with one rank for each GPU. Five minutes before the time limit the run saves and stops,
# and the job goes back into the queue to resume. FLOWRUN names the program, if it is not on PATH.
#SBATCH --job-name=flowrun
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

stopped_for_time=$((128 + $(kill -l USR1)))

# Older releases of srun do not take the job's cores for each task by themselves.
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}
srun "${FLOWRUN:-flowrun}" "$@"
status=$?

if ((status == stopped_for_time)); then
  echo "The time is nearly up, and the run is saved. Requeueing job $SLURM_JOB_ID."
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
