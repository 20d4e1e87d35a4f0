#!/usr/bin/env bash
# Usage: cluster/start-local.sh [FOLDER]
#
# Runs a Ray head and an MLflow server on loopback until Ctrl-C. MLflow keeps its data in FOLDER.
# Activate the environment that has ray_paprika first.
set -euo pipefail
mkdir -p "${1:-paprika-output/server}"
folder=$(cd "${1:-paprika-output/server}" && pwd)
ray_port=${PAPRIKA_RAY_PORT:-6379}
jobs_port=${PAPRIKA_JOBS_PORT:-8265}
mlflow_port=${PAPRIKA_MLFLOW_PORT:-5000}
private=(python -m ray_paprika.runtime.private)

# Jobs inherit this from the head, so they log to the server without being told.
export MLFLOW_TRACKING_URI=http://127.0.0.1:$mlflow_port

[ -f ~/.ray/auth_token ] || "${private[@]}" ray get-auth-token --generate >/dev/null
"${private[@]}" mlflow server --host 127.0.0.1 --port "$mlflow_port" --workers 1 \
    --backend-store-uri "sqlite:///$folder/mlflow.db" --artifacts-destination "$folder/artifacts" \
    >"$folder/mlflow.log" 2>&1 &
mlflow=$!
# Any other Ray on this machine holds the job agent's usual port, and jobs would then be refused.
"${private[@]}" ray start --head --block --port "$ray_port" --dashboard-host 127.0.0.1 \
    --dashboard-port "$jobs_port" --dashboard-agent-listen-port 0 --disable-usage-stats \
    >"$folder/ray.log" 2>&1 &
head=$!
trap 'kill $mlflow $head 2>/dev/null; wait' EXIT
trap 'exit 130' INT TERM

both_run() {
    kill -0 $mlflow 2>/dev/null && kill -0 $head 2>/dev/null && return
    echo "A server has stopped. See mlflow.log and ray.log in $folder." >&2
    exit 1
}
until grep -qs "Ray runtime started" "$folder/ray.log" && grep -qs "startup complete" "$folder/mlflow.log"; do
    both_run
    sleep 0.5
done
echo "Ready. Jobs: http://127.0.0.1:$jobs_port  MLflow: $MLFLOW_TRACKING_URI"
while both_run; do sleep 1; done
