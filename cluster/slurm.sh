#!/usr/bin/env bash
# Usage: sbatch [--nodes=N] [--gpus-per-node=N] [--mem=SIZE] cluster/slurm.sh paprika run config.yaml ...
#
# Starts Ray on the job's nodes, runs the command on the first one, and exits with the command's status.
# Activate the environment that has ray_paprika first. Options given to sbatch replace those below.
#SBATCH --job-name=paprika
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --no-kill
set -euo pipefail
: "${SLURM_JOB_ID:?Submit this script with sbatch.}" "${1:?Name a command, such as: paprika run config.yaml}"

# Other users can reach these nodes. The token is this job's alone, and is in no file or command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
# Not in TMPDIR: Ray keeps sockets here, and a socket's path has at most 107 bytes.
RAY_TMPDIR=$(mktemp -d "${RAY_TMPDIR:-/tmp}/ray-XXXXXX")
export RAY_TMPDIR RAY_USAGE_STATS_ENABLED=0 RAY_enable_metrics_collection=0
unset RAY_ADDRESS

ray_command=(ray)
if ((SLURM_JOB_NUM_NODES == 1)); then  # nothing has to listen beyond loopback
    ray_command=(python -m ray_paprika.runtime.private ray)
    export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
fi

# Runs on each node. Left to itself, Ray would take the whole machine, and ports that another job may hold.
run_ray() {
    local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))}
    local limits=(--num-cpus="$SLURM_CPUS_ON_NODE" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")
    if ((megabytes > 0)); then  # else the job may use all of it
        limits+=(--object-store-memory=$((megabytes * 2**20 * 3 / 10)) --memory=$((megabytes * 2**20 * 7 / 10)))
    fi
    mkdir -p -m 700 "$RAY_TMPDIR"
    [ -O "$RAY_TMPDIR" ] || { echo "$RAY_TMPDIR belongs to another user."; exit 1; }
    exec "$@" --block "${limits[@]}" --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0
}

declare -A steps  # the process id of each node's srun
end_steps() {
    kill "${steps[@]}" 2>/dev/null || true
    wait
}
trap end_steps EXIT

start_node() {
    local node=$1
    srun --nodelist="$node" --nodes=1 --ntasks=1 --whole --overlap --export=ALL \
        bash -ec "$(declare -f run_ray); run_ray \"\$@\"" run_ray "${ray_command[@]}" start "${@:2}" \
        >"$RAY_TMPDIR/$node.log" 2>&1 &
    steps[$node]=$!
}

wait_for_node() {
    local node=$1
    until grep -qs "block forever" "$RAY_TMPDIR/$node.log"; do
        if ! kill -0 "${steps[$node]}" 2>/dev/null; then
            echo "Ray did not start on $node:" >&2
            cat "$RAY_TMPDIR/$node.log" >&2
            exit 1
        fi
        sleep 0.5
    done
}

free_port() {
    python -c 'import socket; probe = socket.socket(); probe.bind(("", 0)); print(probe.getsockname()[1])'
}

head=$SLURMD_NODENAME
start_node "$head" --head --port="$(free_port)" --ray-client-server-port="$(free_port)" --include-dashboard=false
wait_for_node "$head"
address=$(<"$RAY_TMPDIR/ray/ray_current_cluster")

for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    [ "$node" = "$head" ] || start_node "$node" --address="$address"
done
for node in "${!steps[@]}"; do
    wait_for_node "$node"
done
echo "Ray runs on $SLURM_JOB_NODELIST. If the command fails, Ray's logs stay in $RAY_TMPDIR on each node." >&2

RAY_ADDRESS=$address "$@"

end_steps
trap - EXIT
srun --ntasks-per-node=1 --overlap rm -rf "$RAY_TMPDIR" || true  # a node may have been lost
