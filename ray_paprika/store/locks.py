"""Keeping two runs from building one thing at once."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from filelock import FileLock, Timeout

from ray_paprika import console
from ray_paprika.store import storage


def exclusive(path: str) -> AbstractContextManager[Any]:
    """Keeps a second run waiting. S3 has no locks; there both runs write the same whole files."""
    if not storage.is_local(path):
        return nullcontext()
    os.makedirs(os.path.dirname(path), exist_ok=True)
    lock = FileLock(path)
    try:
        return lock.acquire(timeout=1)
    except Timeout:
        console.say(f"Waiting for another run that is writing {os.path.dirname(path)}")
        return lock.acquire()


def is_locked(path: str) -> bool:
    if not storage.is_local(path) or not os.path.isfile(path):
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
