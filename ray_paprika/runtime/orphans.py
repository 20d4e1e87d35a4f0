"""Ending what is left of a Ray whose start failed, or whose driver was killed meanwhile.

Ray's agents watch their parent only once they have started in full; until then they would outlive it.
This file is also the program that waits for that case, so it imports nothing of the package.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def none_left() -> Iterator[None]:
    """Around the start of a Ray."""
    command = [sys.executable, "-P", __file__, str(os.getpid()), str(time.time())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as guard:
        yield
        guard.kill()


def _end_session(driver: str, since: float) -> None:
    """Ray names a session's folder after its driver. Each member has it in its arguments, or logs there."""
    folder = re.compile(rf"/ray/session_[-_\d]+_{driver}/")
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() < since - 2:  # that time is only good to a second
                continue
            names = [*process.cmdline(), *(file.path for file in process.open_files())]
            if any(map(folder.search, names)) and process.pid != int(driver):
                process.kill()


if __name__ == "__main__":
    sys.stdin.read()  # ends when the driver leaves the block on an error, or dies
    _end_session(sys.argv[1], float(sys.argv[2]))
