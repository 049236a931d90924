#!/bin/bash
# Checks a job's GPUs before it starts. In slurm.conf: Prolog=/etc/slurm/slurm-prolog.sh
# If a prolog fails, Slurm drains the node and requeues the job.
p2pbench=${P2PBENCH:-/usr/local/bin/p2pbench}
log=${P2PBENCH_LOG:-/var/log/p2pbench}
boot_seconds=${P2PBENCH_BOOT_SECONDS:-900} # how long the fabric manager may take to start
export PATH=/usr/bin:/bin                  # Slurm sets none
export CUDA_DEVICE_ORDER=PCI_BUS_ID        # the order in which Slurm numbers GPUs

[[ ${CUDA_VISIBLE_DEVICES:-} ]] || exit 0 # the job has no GPU

mkdir -p "$log"
find "$log" -maxdepth 1 -name 'job-*' -mtime +30 -exec rm -r {} +
run=$log/job-$SLURM_JOB_ID-$(date +%s)-$$
# A run that is cut short still reports what it has found.
timeout --preserve-status --kill-after=5 45 "$p2pbench" --profile quick --out "$run" >"$run.txt" 2>"$run.log"
status=$?

read -r uptime _ </proc/uptime
if ((status == 1 && ${uptime%.*} < boot_seconds)) && grep -qs '^fail,fabric-not-ready,' "$run/findings.csv"; then
    exit 0
fi
case $status in
0) rm -rf "$run" "$run.txt" "$run.log" ;;
1 | 4) tail -n 1 "$run.txt" >&2 && exit 1 ;;
esac # a busy GPU, or a mistake in this set-up, leaves its log and must not drain the node
exit 0
