"""A machine for a test's servers: loopback is its only network, and its processes end with it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import wait_for

from ray_paprika.runtime.private import private_environment

HOST_NAMES = "localhost", "mlflow", "unlisted", os.uname().nodename
ADDRESSES = [f"127.0.0.{number}" for number in range(1, 5)]
NAMESPACES = ["--net", "--pid", "--mount"]
BOOT = """
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, glibc resolves no name for SLURM
mount --bind "$0" /etc/hosts
echo ready
read  # until the test closes the pipe
"""


class Machine:
    def __init__(self, folder, first_process, programs):
        self.folder, self.first_process = folder, first_process
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RAY_"))
        }
        self.environment = inherited | private_environment()
        self.environment |= {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # else no second node may join
            "no_proxy": ",".join([*HOST_NAMES, *ADDRESSES]),
            "HOME": str(folder),  # so it has no token yet
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self, line, folder=None, **variables):
        """Runs a shell line in the background. Its output goes to the process's `log`."""
        log = self.folder / f"{len(list(self.folder.glob('*.log')))}.log"
        enter = [
            "nsenter",
            f"--target={self.first_process}",
            *NAMESPACES,
            "env",
            f"--chdir={folder or self.folder}",
        ]
        with log.open("w") as output:
            process = subprocess.Popen(
                [*enter, "bash", "-c", line], env=self.environment | variables, stdout=output, stderr=output
            )
        process.log = log
        return process

    def serve(self, line, ready, **options):
        server = self.start(line, **options)
        wait_for(lambda: ready in server.log.read_text() or server.poll() is not None)
        assert server.poll() is None, server.log.read_text()
        return server

    def run(self, line, **options):
        process = self.start(line, **options)
        assert process.wait() == 0, process.log.read_text()
        return process.log.read_text()

    def call(self, function, *arguments, **options):
        """Calls a function of the tests' own modules inside the machine. Its result comes back as JSON."""
        module = Path(function.__code__.co_filename)
        program = (
            f"import json, {module.stem} as m; print('=>', json.dumps(m.{function.__name__}(*{arguments!r})))"
        )
        paths = os.pathsep.join([str(module.parent), str(module.parent.parent)])
        printed = self.run(f'{sys.executable} -c "$PROGRAM"', PROGRAM=program, PYTHONPATH=paths, **options)
        return json.loads(printed.rpartition("=> ")[2].splitlines()[0])

    def processes(self):
        """The command lines of all that runs in it."""
        own = os.readlink(f"/proc/{self.first_process}/ns/pid")
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                if os.readlink(f"/proc/{process.pid}/ns/pid") == own:
                    found.append(" ".join(process.cmdline()))
        return found


@contextlib.contextmanager
def machine(folder, programs=Path(sys.executable).parent):
    if not shutil.which("ip") or subprocess.run(["unshare", *NAMESPACES, "true"]).returncode:
        pytest.skip("needs root, `unshare` and `ip`, to keep its servers off the network")
    hosts = folder / "hosts"
    hosts.write_text(f"127.0.0.1 {' '.join(HOST_NAMES)}\n")
    command = ["unshare", *NAMESPACES, "--kill-child", "--mount-proc", "bash", "-ec", BOOT, hosts]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield Machine(folder, holder.children()[0].pid, programs)
