"""The GPUs that Ray hands out, as PyTorch finds them."""

import functools
import sys
from typing import Any

from ray_paprika import console, hardware
from ray_paprika.errors import UserError
from ray_paprika.runtime import session
from ray_paprika.settings.schema import Config

TRIAL_SHARE = 0.01  # of a card


def own_device() -> str:
    """The device that Ray gave to this process."""
    ray = sys.modules.get("ray")
    return hardware.card() if ray and ray.is_initialized() and ray.get_gpu_ids() else "cpu"


def are_usable(config: Config) -> bool:
    """Ray counts cards that a PyTorch built for CPUs, or for a newer driver, cannot use."""
    return _try_one(session.connect(config))


@functools.cache
def _try_one(ray: Any) -> bool:
    task = ray.remote(num_cpus=0, num_gpus=TRIAL_SHARE, scheduling_strategy="DEFAULT")(own_device)
    try:
        ray.get(task.remote())
    except UserError as error:
        console.warn(f"working on CPUs alone. {getattr(error, 'cause', error)}")
        return False
    return True
