"""The checkpoints of a training on disk: `<run>/update-<number>/checkpoint.safetensors`. Needs no PyTorch."""

import contextlib
import re
from typing import NamedTuple

import safetensors

from ray_paprika.store import storage

NAME = re.compile(r"update-(\d+)/checkpoint\.safetensors$")


class Saved(NamedTuple):
    update: int
    path: str | None


def checkpoint_name(update: int) -> str:
    return f"update-{update}/checkpoint.safetensors"


def checkpoints(folder: str) -> list[Saved]:
    """The latest first."""
    found = (NAME.search(entry.name) for entry in storage.walk(folder))
    return sorted((Saved(int(name[1]), f"{folder}/{name.string}") for name in found if name), reverse=True)


def latest_whole(folder: str) -> Saved:
    """A worker may have died while it wrote the last one."""
    for saved in checkpoints(folder):
        with contextlib.suppress(safetensors.SafetensorError):
            safetensors.deserialize(storage.read_bytes(str(saved.path)))
            return saved
    return Saved(0, None)
