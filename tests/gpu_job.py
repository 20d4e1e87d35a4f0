"""Submits a command to a head with no GPU and a node with two fake ones. Needs a network of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from ray.cluster_utils import Cluster
from support import ROOT, free_port

notes, *command = sys.argv[1:]
port = free_port()
head = {"num_cpus": 1, "include_dashboard": True, "dashboard_host": "127.0.0.1", "dashboard_port": port}
cluster = Cluster(initialize_head=True, head_node_args=head)
try:
    with_gpus = cluster.add_node(num_cpus=3, num_gpus=2, node_ip_address="127.0.0.2")
    paths = os.pathsep.join([str(ROOT / "tests/fake_gpus"), os.environ["PYTHONPATH"]])
    environment = json.dumps({"env_vars": {"PYTHONPATH": paths, "PLACEMENTS": notes}})
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", f"http://127.0.0.1:{port}"]
    subprocess.run([*submit, "--runtime-env-json", environment, "--", *command], check=True)
    print(with_gpus.node_id)
finally:
    cluster.shutdown()
