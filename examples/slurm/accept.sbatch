#!/bin/bash
#SBATCH --job-name=p2pbench
#SBATCH --exclusive
#SBATCH --no-kill
#SBATCH --time=20
#SBATCH --output=p2pbench-%j.log
#
# Accepts a set of nodes in three steps: each node by itself and against the others, the NVLinks
# between ranks, and the network between nodes. Arguments go to the first two.
#
#   sbatch --nodes=18 --ntasks-per-node=1 --gpus-per-node=4 accept.sbatch --profile quick
#
# Where NVLink does not join the nodes, set P2PBENCH_STEPS=network: the first step covers NVLink.
p2pbench=${P2PBENCH:-p2pbench}
p2pbench_mpi=${P2PBENCH_MPI-p2pbench-mpi}
steps=${P2PBENCH_STEPS-fabric network}
switches=${P2PBENCH_SWITCHES-$(dirname "${SLURM_CONF:-/etc/slurm/slurm.conf}")/topology.conf}
out=${P2PBENCH_OUT:-results/job-$SLURM_JOB_ID} # on a file system that all nodes share
status=0

# Wrong data counts most, then a fault, then anything else that is not a pass. A step that was
# killed has an exit code of its own, and proves nothing.
keep_worst() {
    local code=$1
    ((code > 4)) && code=3
    if ((status == 0 || code == 4 || (code == 1 && status != 4))); then
        status=$code
    fi
}

# With --no-kill the job outlives a node, and Slurm takes that node off the job's list.
on_live_nodes() {
    local tasks_per_node=$1 nodes count
    shift
    nodes=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%N)
    nodes=${nodes:-$SLURM_JOB_NODELIST}
    count=$(scontrol show hostnames "$nodes" | wc -l)
    srun --no-kill --nodelist="$nodes" --nodes="$count" --ntasks-per-node="$tasks_per_node" \
        --ntasks=$((count * tasks_per_node)) --cpu-bind=none "$@"
}

# across_nodes NAME ARGUMENT...
across_nodes() {
    local name=$1
    shift
    [[ $p2pbench_mpi && " $steps " == *" $name "* ]] || return
    on_live_nodes "${SLURM_NTASKS_PER_NODE:-1}" --mpi="${SLURM_MPI_TYPE:-pmix}" \
        "$p2pbench_mpi" --out "$out/$name" "$@"
    keep_worst $?
    bad+=" $("$p2pbench" check "$out/$name" --bad-hosts)"
}

# A node that fails must not end the others' runs. The verdict comes from `check`.
on_live_nodes 1 --kill-on-bad-exit=0 --mpi=none "$p2pbench" --out-parent "$out/nodes" "$@" >/dev/null
"$p2pbench" check "$out/nodes" --expect-hosts "$SLURM_JOB_NODELIST"
keep_worst $?
bad=$("$p2pbench" check "$out/nodes" --expect-hosts "$SLURM_JOB_NODELIST" --bad-hosts)

across_nodes fabric "$@"

if ((SLURM_JOB_NUM_NODES > 1)); then
    network=(--scope network)
    [[ -f $switches ]] && network+=(--switches "$switches")
    across_nodes network "${network[@]}"
fi

mkdir -p "$out"
read -ra lists <<<"$bad"
hosts=$(for list in "${lists[@]}"; do scontrol show hostnames "$list"; done | sort -u | paste -sd,)
if [[ $hosts ]]; then
    scontrol show hostlistsorted "$hosts"
fi >"$out/bad-hosts"
exit "$status"
