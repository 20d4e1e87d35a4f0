"""Labels on a two-node cluster and takes one node away. A program, since it needs a Ray of its own."""

import json
import os
import sys
import threading
from pathlib import Path

from processes import MATCHES
from ray.cluster_utils import Cluster
from support import wait_for

import ray_paprika

config, output, *overrides = sys.argv[1:]
cluster, found = Cluster(initialize_head=True, head_node_args={"num_cpus": 1}), {}
try:
    second = cluster.add_node(num_cpus=1)
    os.environ["RAY_ADDRESS"] = cluster.address

    # A path through this process's own descriptor is a disk that no other process sees.
    private = f"/proc/self/fd/{os.dup2(os.open(output, os.O_RDONLY), 900)}/private"
    try:
        ray_paprika.label(config, f"output={private}", *overrides)
    except ray_paprika.UserError as error:
        found["refusal"] = str(error)

    def lose_node():
        found["shards_when_lost"] = len(wait_for(lambda: list(Path(output).glob(MATCHES))[9:]))
        cluster.remove_node(second, allow_graceful=False)

    threading.Thread(target=lose_node).start()
    found["result"] = ray_paprika.label(config, f"output={output}", "resources.actors=2", *overrides)
    print(json.dumps(found))
finally:
    sys.modules["ray"].shutdown()
    cluster.shutdown()
