#!/bin/bash
# Starts job.yml on every GPU node. Each job waits until all of its node's GPUs are free.
#
#   check-every-node.sh IMAGE GPUS [NODE SELECTOR]
#
# GPUS is how many each node should have. The label is that of NVIDIA's GPU Operator.
set -euo pipefail
image=${1:?give the image} gpus=${2:?give the number of GPUs in a node}
selector=${3:-nvidia.com/gpu.present=true}
template=$(<"$(dirname "${BASH_SOURCE[0]}")/job.yml")

nodes=$(kubectl get nodes --selector "$selector" --output 'jsonpath={.items[*].metadata.name}')
[[ $nodes ]] || { echo "no node has the label $selector" >&2 && exit 2; }
for node in $nodes; do
    job=${template//@IMAGE@/"$image"}
    job=${job//@GPUS@/"$gpus"}
    kubectl create --filename - <<<"${job//@NODE@/"$node"}"
done
