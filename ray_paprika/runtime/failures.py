"""Saying why Ray gave up on some work, and what to do about it."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ray_paprika.errors import UserError

GOES_ON = "The same command goes on from what is stored."
LESS_MEMORY = (
    "Give the nodes more memory, or need less: run fewer processes (resources.cpus, resources.actors, "
    "pretrain.workers), or lower corpus.shard_segments, resources.cache_gb or a batch_size."
)
# Ray Train and Ray Data pass on a failure's text but not always its type. The first that fits counts.
KNOWN_FAILURES = [
    (r"CUDA out of memory", "the GPU ran out of memory", "Lower the batch_size of this stage."),
    (
        r"low on memory|memory pressure|\bMemoryError|can't allocate memory",
        "a node ran out of memory",
        LESS_MEMORY,
    ),
    (
        r"node has died|node died|node (was|has been) (terminated|marked)|raylet died|node preemption"
        r"|object .* cannot be reconstructed|failed to retrieve object",
        "a node was lost",
        "See to the cluster's nodes.",
    ),
    (
        r"died unexpectedly|process has died|actor is (dead|temporarily unavailable)",
        "a worker was killed, which the system most often does for want of memory",
        LESS_MEMORY,
    ),
]


class Diagnosis(NamedTuple):
    cause: str
    cure: str


def diagnose(error: BaseException) -> Diagnosis | None:
    for pattern, cause, cure in KNOWN_FAILURES:
        if re.search(pattern, str(error), re.IGNORECASE):
            return Diagnosis(cause, cure)
    return None


def in_one_line(error: BaseException) -> str:
    if known := diagnose(error):
        return f"{known.cause}. {known.cure}"
    return str(error).strip().rpartition("\n")[2]


@contextmanager
def explained() -> Iterator[None]:
    """Around a command. Ray has tried again by the time that it reports a lost process."""
    try:
        yield
    except Exception as error:
        ray = sys.modules.get("ray")
        if ray and isinstance(error, ray.exceptions.RayError) and diagnose(error):
            raise UserError(f"The work stopped, since {in_one_line(error)} {GOES_ON}") from None
        raise
