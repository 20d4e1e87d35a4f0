"""Python loads this in each process of a job. A CPU stands in for Ray's fake GPUs, and all is noted."""

import json
import os
import sys

from ray_paprika import hardware
from ray_paprika.store import storage


def note(what):
    ray = sys.modules.get("ray")
    context = ray.get_runtime_context() if ray and ray.is_initialized() else None
    in_worker = context and context.worker.mode == ray.WORKER_MODE
    entry = {"what": what, "process": os.getpid(), "node": context.get_node_id() if in_worker else "driver"}
    entry["gpu"] = bool(in_worker and ray.get_gpu_ids())
    with open(os.environ["PLACEMENTS"], "a") as notes:
        notes.write(json.dumps(entry) + "\n")


def card():
    return "cpu:0"  # takes PyTorch's paths


def create(path, real=storage._create):
    note(path)
    return real(path)


hardware.card, storage._create = card, create
