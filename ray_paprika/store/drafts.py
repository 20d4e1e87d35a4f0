"""Half-written files. Each bears its writer's machine and process, so those of the dead can be told."""

import os
import re
import socket
import uuid
import zlib

import psutil

MACHINE = f"{zlib.crc32(socket.gethostname().encode()):08x}"
DRAFT = re.compile(rf"\.draft-{MACHINE}-(\d+)-\w+")


def new_name() -> str:
    return f".draft-{MACHINE}-{os.getpid()}-{uuid.uuid4().hex}"


def remove_abandoned(folder: str) -> None:
    for parent, _, names in os.walk(folder):
        for name in names:
            if (found := DRAFT.fullmatch(name)) and not _is_running(int(found[1])):
                os.remove(os.path.join(parent, name))


def _is_running(process: int) -> bool:
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
