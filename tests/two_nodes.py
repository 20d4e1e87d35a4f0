"""Takes nodes away from a cluster at work. A program, since it needs a Ray and a network of its own."""

import json
import os
import sys
import threading
from pathlib import Path

import psutil
from processes import CHECKPOINTS, MATCHES, TRAINING, stamps
from ray.cluster_utils import Cluster
from support import wait_for

import ray_paprika
from ray_paprika.runtime import session

QUICK_TO_NOTICE = {"health_check_period_ms": 1000, "health_check_timeout_ms": 3000}
os.environ["TORCH_PROCESS_GROUP_SHUTDOWN_TIMEOUT_S"] = "3"

config, output, *overrides = sys.argv[1:]
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "_system_config": QUICK_TO_NOTICE})
found, frozen = {}, []


def add_node(number):
    """With an address of its own, so that the cluster is not taken for a private one."""
    return cluster.add_node(num_cpus=1, node_ip_address=f"127.0.0.{number}")


def freeze(node):
    """As when a machine loses its power: no connection is closed, and nothing answers."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    frozen.extend([raylet, *raylet.children(recursive=True)])
    for process in frozen:
        process.suspend()


def refuse_a_private_disk():
    # A path through this process's own descriptor is a disk that no other process sees.
    private = f"/proc/self/fd/{os.dup2(os.open(output, os.O_RDONLY), 900)}/private"
    try:
        ray_paprika.label(config, f"output={private}", *overrides)
    except ray_paprika.UserError as error:
        found["refusal"] = str(error)


def label_and_lose(node):
    def lose():
        found["shards_when_lost"] = len(wait_for(lambda: list(Path(output).glob(MATCHES))[9:]))
        cluster.remove_node(node, allow_graceful=False)

    threading.Thread(target=lose, daemon=True).start()
    found["labelled"] = ray_paprika.label(config, f"output={output}", "resources.actors=2", *overrides)


def train_and_lose(killed, silent):
    def attempts_with_checkpoints():
        return len({path.parent.parent for path in stamps(Path(output), CHECKPOINTS)})

    def lose():
        wait_for(lambda: attempts_with_checkpoints() == 1)
        cluster.remove_node(killed, allow_graceful=False)
        wait_for(lambda: attempts_with_checkpoints() == 2)
        freeze(silent)

    threading.Thread(target=lose, daemon=True).start()
    found["stock_process_group"] = not session.is_private()
    changes = f"output={output}", "pretrain.workers=3", *TRAINING, *overrides
    found["trained"] = ray_paprika.pretrain(config, *changes)


try:
    second = add_node(2)
    os.environ["RAY_ADDRESS"] = cluster.address
    refuse_a_private_disk()
    label_and_lose(second)
    train_and_lose(add_node(3), add_node(4))
    print(json.dumps(found))
finally:
    for process in frozen:
        process.kill()
    sys.modules["ray"].shutdown()
    cluster.shutdown()
