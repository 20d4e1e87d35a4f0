"""Runs a project that lies in Google's storage emulator. A program, since it needs a network of its own."""

import json
import os
import sys
from pathlib import Path

from servers import serving
from support import free_port

import ray_paprika
from ray_paprika.store import storage

folder, *overrides = sys.argv[1:]
port = free_port()
os.environ["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{port}"
options = f"start --host 127.0.0.1 --port {port} --in-memory --default-bucket videos -q".split()
with serving([sys.executable, "-m", "gcp_storage_emulator", *options], port):
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        storage.write_bytes(f"gs://videos/data/{file.relative_to(folder)}", file.read_bytes())
    command = "gs://videos/data/config.yaml", "output=gs://videos/out", *overrides
    found = {"result": ray_paprika.run(*command), "again": ray_paprika.run(*command)}
    found["adapter"] = storage.read_json(f"{found['result']['model']}/adapter.json")
    found["cleaned"] = ray_paprika.clean(*command, "labels.hops=2", yes=True)["bytes"]
    found["adapter_is_left"] = storage.exists(found["result"]["model"])
    print(json.dumps(found))
