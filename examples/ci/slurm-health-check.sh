#!/bin/bash
# Checks an idle node, drains it on a fault, and leaves metrics for node_exporter. In slurm.conf:
#   HealthCheckProgram=/etc/slurm/slurm-health-check.sh
#   HealthCheckInterval=3600
#   HealthCheckNodeState=IDLE
p2pbench=${P2PBENCH:-/usr/local/bin/p2pbench}
scontrol=${SCONTROL:-/usr/bin/scontrol}
log=${P2PBENCH_LOG:-/var/log/p2pbench}
metrics=${P2PBENCH_METRICS:-/var/lib/prometheus/node-exporter/p2pbench.prom}
gpus=${P2PBENCH_GPUS:-8}
boot_seconds=${P2PBENCH_BOOT_SECONDS:-900} # how long the driver and the fabric may take to start
node=${SLURMD_NODENAME:-$(hostname -s)}
export PATH=/usr/bin:/bin

# slurmd runs the check as soon as it starts, which may be before the fabric manager is up.
is_still_starting() {
    local uptime
    read -r uptime _ </proc/uptime
    ((${uptime%.*} < boot_seconds)) && grep -Eqs '^fail,(fabric-not-ready|no-driver),' "$run/findings.csv"
}

# A node that is not has a reason already, which someone may still need. If Slurm does not answer,
# the next check drains the node.
is_in_service() {
    local state
    state=$("$scontrol" --oneliner show node "$node") && ! grep -Eq ' State=[^ ]*(DRAIN|DOWN|FAIL)' <<<"$state"
}

mkdir -p "$log"
find "$log" -maxdepth 1 -name 'health-*' -mtime +30 -exec rm -r {} +
run=$log/health-$(date +%s)-$$
# Slurm kills a health check after 60 s. A run that is cut short still reports what it has found.
timeout --preserve-status --kill-after=5 45 \
    "$p2pbench" --expect-gpus "$gpus" --out "$run" >"$run.txt" 2>"$run.log"
status=$?

if [[ $status == 1 ]] && is_still_starting; then
    exit 0
fi
if [[ $status == 1 || $status == 4 ]] && is_in_service; then
    "$scontrol" update NodeName="$node" State=DRAIN Reason="p2pbench: $(tail -n 1 "$run.txt")"
fi

# Renamed into place, so that the collector never reads half a file.
"$p2pbench" check "$run" --format prometheus >"$metrics.part"
if [[ ! -s $metrics.part ]]; then # p2pbench is missing or left no run: the last pass must not stand
    echo "p2pbench_run_verdict{host=\"$node\",verdict=\"incomplete\"} 1" >"$metrics.part"
fi
mv "$metrics.part" "$metrics"

# A run that could not measure drains nothing, but its logs say why.
if [[ $status == 0 ]]; then
    rm -rf "$run" "$run.txt" "$run.log"
fi
