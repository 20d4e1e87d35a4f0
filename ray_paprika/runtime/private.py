"""The environment that keeps a local Ray or MLflow on loopback and off the network.

`python -m ray_paprika.runtime.private COMMAND ...` runs a command in it.
"""

import json
import os
import sys

# Else MLflow's server sends telemetry, fetches a model catalogue and starts job workers.
PRIVATE_SERVER = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
QUIET = PRIVATE_SERVER | {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
# Ray's head asks cloud metadata addresses over HTTP and has no switch for that. A closed port stops it.
DEAD_PROXY = {"http_proxy": "http://127.0.0.1:9", "no_proxy": "127.0.0.1,localhost"}
USER_PROXY = "PAPRIKA_USER_PROXY"


def private_environment() -> dict[str, str]:
    own = os.environ.get(USER_PROXY) or json.dumps({name: os.environ.get(name) for name in DEAD_PROXY})
    return QUIET | DEAD_PROXY | {USER_PROXY: own}


def restore_user_proxy() -> None:
    """Drivers and workers inherit the dead proxy from the head, but may need the network."""
    for name, value in json.loads(os.environ.pop(USER_PROXY, "{}")).items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


if __name__ == "__main__":
    os.execvpe(sys.argv[1], sys.argv[1:], dict(os.environ) | private_environment())
