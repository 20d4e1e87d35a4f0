"""Starting or joining Ray on machines as people have them."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from support import free_port, paprika, wait_for

from ray_paprika.errors import UserError
from ray_paprika.runtime import allowance, session, startup

START = """
import json, sys
from ray_paprika.runtime import session
from ray_paprika.settings.load import load_config
ray = session.connect(load_config(None, {"output": sys.argv[1]}))
print(json.dumps(ray.get(ray.remote(lambda: ray.cluster_resources()).remote())))
"""
FOUR_CARDS = """
from ray._private.accelerators import NvidiaGPUAcceleratorManager as Nvidia
Nvidia.get_current_node_num_accelerators = staticmethod(lambda: 4)
"""


def child_named(driver, name):
    for child in driver.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if name in " ".join(child.cmdline()[:3]):
                return child
    return None


@pytest.mark.parametrize(
    ("address", "fault"),
    [
        ("http://127.0.0.1:{}", "for submitting jobs"),
        ("ray://127.0.0.1:{}", "Ray Client"),
        ("127.0.0.1", "not of the form HOST:PORT"),
        ("127.0.0.1:port", "not of the form HOST:PORT"),
        ("127.0.0.1:{}", "nothing answers"),
    ],
)
def test_a_wrong_address_is_named_with_its_cure(address, fault):
    with pytest.raises(UserError, match=f"^RAY_ADDRESS is .*{fault}.*ray job submit.*unset it"):
        startup.join(address.format(free_port()))


def test_the_dashboards_port_is_told_from_the_heads():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(UserError, match="a web server answers"):
            startup.join(f"127.0.0.1:{server.server_port}")


def test_the_address_local_means_a_private_ray(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert not session.has_cluster()


@pytest.mark.parametrize(
    ("groups", "files", "variables", "cpus", "memory"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, {}, 16, None),
        ("0::/", {}, {"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "8"}, 4, None),
        ("0::/job/step", {"job/cpu.max": "350000 100000", "job/step/memory.max": "9000"}, {}, 3, 9000),
        ("0::/", {"cpu.max": "50000 100000"}, {}, 1, None),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "9000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "200",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100",
            },
            {},
            2,
            9000,
        ),
    ],
)
def test_the_tightest_limit_counts(groups, files, variables, cpus, memory, tmp_path, monkeypatch):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(allowance, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(allowance, "ALL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    for name in allowance.SLURM_CPUS:
        monkeypatch.setenv(name, variables.get(name, ""))
    assert (allowance.cpus(), allowance.memory_bytes()) == (cpus, memory)


@pytest.mark.slow
def test_ray_starts_within_a_batch_jobs_limits_and_long_tmpdir(tmp_path):
    scratch = tmp_path / ("a long name " * 10)
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "CUDA_VISIBLE_DEVICES": "1,3"}
    environment.pop("RAY_TMPDIR", None)
    one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    command = [*one_core, sys.executable, "-c", FOUR_CARDS + START, tmp_path]
    resources = json.loads(subprocess.check_output(command, env=environment))
    assert (resources["CPU"], resources["GPU"]) == (1, 2)
    assert list(scratch.glob("ray/session_*/logs/raylet.out"))


@pytest.mark.slow
def test_a_start_that_times_out_is_made_again(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    hurried = "import time; clock = time.monotonic; time.monotonic = lambda: 2 * clock()"  # Ray waits 30 s
    with psutil.Popen([sys.executable, "-c", hurried + START, tmp_path], **pipes) as driver:
        stuck = wait_for(lambda: child_named(driver, "raylet/raylet"), pause=0.001)
        stuck.suspend()
        printed, said = driver.communicate()
    assert "started once more" in said and "Traceback" not in said
    assert json.loads(printed)["CPU"]
    assert not stuck.is_running() or stuck.status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_ray_that_cannot_start_ends_in_a_message(project):
    done = paprika("label", project, env=os.environ | {"RAY_TMPDIR": "/dev/null"})
    assert done.returncode == 2
    assert "Error: Ray could not start" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_driver_killed_while_ray_starts_leaves_nothing_running(tmp_path):
    with psutil.Popen([sys.executable, "-c", START, tmp_path]) as driver:
        wait_for(lambda: child_named(driver, "runtime_env/agent"))
        members = driver.children(recursive=True)
        driver.kill()

    def still_running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    try:
        wait_for(lambda: not any(map(still_running, members)), 30)
    finally:
        for process in filter(still_running, members):
            print(process.cmdline()[:3], file=sys.stderr)
            process.kill()
