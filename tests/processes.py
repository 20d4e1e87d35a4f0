"""Commands that a test stops or kills."""

import contextlib
import signal
import subprocess
import sys

import psutil
import pytest
from support import PAPRIKA

MATCHES = "pool/match/*/*_*.parquet"
CHECKPOINTS = "pretrain/*/train/**/update-*/checkpoint.safetensors"
TRAINING = "pretrain.epochs=8", "pretrain.hidden=32", "resources.checkpoint_seconds=0.5"


@contextlib.contextmanager
def started(*arguments, **options):
    """On leaving, the driver is killed."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell passes it on as ignored
    driver = psutil.Popen([*PAPRIKA, *map(str, arguments), "--json"], stdout=subprocess.PIPE, **options)
    try:
        yield driver
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            driver.kill()
        driver.wait()


def on_loopback_alone(*command):
    """The command in a network of its own, for servers that listen on every interface or look for a cloud."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run(["env", *isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs `unshare --net` and `ip`, to keep its servers off the network")
    return [*isolated, sys.executable, "-m", "ray_paprika.runtime.private", *map(str, command)]


def stamps(output, pattern):
    with contextlib.suppress(FileNotFoundError):  # a running command deletes old checkpoints
        return {path: path.stat().st_mtime_ns for path in output.glob(pattern)}
    return stamps(output, pattern)
