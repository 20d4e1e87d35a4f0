"""Saying why Ray gave up on some work, and what to do about it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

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
        r"node has died|node died|node (was|has been) (terminated|marked)|raylet died|preempt",
        "a node was lost",
        "See to the cluster's nodes.",
    ),
    (
        r"died unexpectedly|process has died|actor is (dead|temporarily unavailable)",
        "a worker was killed, which the system most often does for want of memory",
        LESS_MEMORY,
    ),
]


def diagnose(error: BaseException) -> tuple[str, str]:
    """The cause and the cure. Of an unknown failure, the end of its text stands for the cause."""
    text = str(error).strip()
    for pattern, cause, cure in KNOWN_FAILURES:
        if re.search(pattern, text, re.IGNORECASE):
            return cause, f"{cure} {GOES_ON}"
    return text[-2000:], GOES_ON


@contextmanager
def explained(title: str) -> Iterator[None]:
    """Ray has tried again by the time that it reports a lost process, so the command ends with the cure."""
    from ray import exceptions

    lost = (
        exceptions.OutOfMemoryError,
        exceptions.WorkerCrashedError,
        exceptions.RayActorError,
        exceptions.NodeDiedError,
        exceptions.LocalRayletDiedError,
        exceptions.ObjectLostError,
    )
    try:
        yield
    except lost as error:
        cause, cure = diagnose(error)
        raise UserError(f"{title} failed again and again: {cause}. {cure}") from None
