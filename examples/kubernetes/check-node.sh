#!/bin/bash
# What the pod runs. It keeps the run in the node's results folder, and leaves the exit code and
# the verdict in the file `latest` there, for node-problem-detector. Arguments go to p2pbench.
results=${P2PBENCH_RESULTS:-/results}

output=$(p2pbench --out-parent "$results/runs" "$@")
status=$?
printf '%s\n' "$output"
find "$results/runs" -mindepth 1 -maxdepth 1 -mtime +90 -exec rm -r {} +

# A fault stands until a run of all links passes. One that could not measure, or that had MIG on or
# left GPUs out, says nothing of a repair.
partial='warn mig |not checked:.* other GPU'
if [[ $status == [14] || ($status == 0 && ! $output =~ $partial) ]] || ! grep -qs '^[14] ' "$results/latest"; then
    echo "$status ${output##*$'\n'}" >"$results/latest.part" && mv "$results/latest.part" "$results/latest"
fi
exit "$status"
