"""Workers that are killed for memory, once or every time. Run by `make test-cluster`."""

import os
import signal

import pytest
from support import paprika

from ray_paprika.errors import UserError
from ray_paprika.runtime.capacity import Slots
from ray_paprika.runtime.failures import explained
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.runtime.restarts import keep_training
from ray_paprika.runtime.streaming import run_actors
from ray_paprika.settings.load import load_config

pytestmark = pytest.mark.slow
CURE = "memory.*resources.cpus.*goes on from what is stored"


def killed_at_first(folder, times):
    """Work that the system kills, as it does a process that takes too much memory."""

    def work(number):
        deaths = len(list(folder.glob("death-*")))
        if number == 0 and deaths < times:
            (folder / f"death-{deaths}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    return work


def in_tasks(config, work):
    return run_tasks(config, "Work", work, [0, 1])


def in_actors(config, work):
    return sorted(run_actors(config, "Work", [0, 1], lambda device: work))


@pytest.mark.parametrize("run", [in_tasks, in_actors])
def test_a_killed_worker_is_replaced_until_that_proves_useless(run, ray_session, tmp_path):
    config = load_config(None, {"output": tmp_path, "resources.actors": 1})
    assert run(config, killed_at_first(tmp_path, 1)) == [0, 1]
    assert (tmp_path / "death-0").exists()
    with pytest.raises(UserError, match=CURE), explained():
        run(config, killed_at_first(tmp_path, 100))


def test_a_training_that_is_always_killed_ends_with_the_cure(ray_session, tmp_path, monkeypatch):
    from ray_paprika.runtime.workers import run_workers

    monkeypatch.setattr("ray_paprika.runtime.restarts.ATTEMPTS", 2)
    work = killed_at_first(tmp_path, 100)

    def train(slots):
        run_workers(lambda device: work(0), slots, str(tmp_path))

    with pytest.raises(UserError, match=f"2 times without progress.*{CURE}"):
        keep_training("Training", train, lambda: Slots(1, 1, 0), lambda: 0)


def test_a_node_that_rays_monitor_always_finds_full_ends_with_the_cure(project):
    always_full = {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "50"}
    always_full["RAY_task_oom_retry_delay_base_ms"] = "1"
    done = paprika("label", project, env=os.environ | always_full, timeout=240)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert "a node ran out of memory. Give the nodes more" in done.stderr
