"""Starting or joining Ray. Nothing here imports it until there is work to do."""

import functools
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import psutil

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.hardware import keep_freed_memory
from ray_paprika.runtime import startup
from ray_paprika.runtime.private import restore_user_proxy
from ray_paprika.settings.schema import Config
from ray_paprika.store import drafts, storage

UPLOADED_FOLDER = "/runtime_resources/working_dir_files/"
SHARED_STORAGE_CURE = "Use an s3:// or gs:// URI, or a path that every node mounts."
RAY_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.3",
    "RAY_task_oom_retries": "8",  # in three minutes; else a task too large for any node is tried for ever
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}

_in_place = ContextVar("in_place", default=False)
_checked_outputs: set[str] = set()
_checks: list[Callable[[], Any]] = []
_log_handlers: list[logging.Handler] = []


def refuse_doomed_output(config: Config) -> None:
    for path in (config.output, config.tracking.uri or ""):
        if UPLOADED_FOLDER in path:
            raise UserError(
                f"{path} is inside the job's uploaded working directory, which Ray deletes. "
                f"Set output to an absolute path outside it. On several nodes: {SHARED_STORAGE_CURE}"
            )


def connect(config: Config) -> Any:
    """The `ray` module, connected: to the job's cluster if there is one, else to a private local one."""
    refuse_doomed_output(config)
    for name, value in RAY_SETTINGS.items():
        os.environ.setdefault(name, value)
    if not has_cluster():
        startup.limit_object_store()
    import ray

    if not ray.is_initialized():
        log_path = _log_path(config.output)
        route_ray_logs(log_path)
        _keep_stdout_for_results(ray)
        if has_cluster():
            startup.join(os.environ["RAY_ADDRESS"])
        else:
            console.say(f"Starting Ray. Its log: {log_path}")
            startup.start_private(config.resources.cpus)
        restore_user_proxy()
    if config.output not in _checked_outputs and not works_in_place():
        _refuse_unshared_paths(ray, config)
        _checked_outputs.add(config.output)
    while _checks:
        _checks.pop()()
    return ray


@contextmanager
def on_connect(check: Callable[[], Any]) -> Iterator[None]:
    """Run a check of the cluster as soon as Ray is needed inside the block, and not if it never is."""
    _checks.append(check)
    try:
        yield
    finally:
        _checks.clear()


def stop() -> None:
    """After a failure or Ctrl-C: end this process's work in Ray, and delete what it left half written."""
    if ray := sys.modules.get("ray"):
        workers = [] if has_cluster() else psutil.Process().children(recursive=True)
        ray.shutdown()
        psutil.wait_procs(workers, timeout=3)
    for output in _checked_outputs:
        drafts.remove_abandoned(output)


def has_cluster() -> bool:
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


def is_private() -> bool:
    import ray

    return all(node["NodeManagerAddress"] == "127.0.0.1" for node in ray.nodes())


@contextmanager
def in_place() -> Iterator[None]:
    """Stages that the driver builds inside the block do their work as they would in a worker."""
    token = _in_place.set(True)
    try:
        yield
    finally:
        _in_place.reset(token)


def works_in_place() -> bool:
    """In one of Ray's workers, such as a sweep's trial, a stage does its work instead of asking for more."""
    ray = sys.modules.get("ray")
    in_worker = ray and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE
    return bool(in_worker) or _in_place.get()


def enter_worker() -> None:
    keep_freed_memory()
    restore_user_proxy()


@functools.cache
def _log_path(output: str) -> str:
    folder = f"{output}/logs" if storage.is_local(output) else tempfile.gettempdir()
    os.makedirs(folder, exist_ok=True)
    return f"{folder}/ray-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"


def route_ray_logs(path: str | None = None) -> None:
    """Each Ray library adds console handlers when imported, so call this again after importing one."""
    root = logging.getLogger("ray")
    if path:
        handler = logging.FileHandler(path)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        _log_handlers[:] = [handler]
        logging.captureWarnings(True)
        logging.raiseExceptions = False  # on a full disk, each record would print a traceback
    if _log_handlers:
        root.handlers, root.propagate = list(_log_handlers), False
        logging.getLogger("py.warnings").handlers = list(_log_handlers)
        for name in ("ray.data", "ray.train", "ray.tune"):
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [], True
            logger.setLevel(logging.INFO)


@functools.cache
def _keep_stdout_for_results(ray: Any) -> None:
    """Ray prints there that a worker died, even as the program exits, and has no setting for that."""
    worker, print_logs = ray._private.worker, ray._private.worker.print_worker_logs
    worker.print_worker_logs = lambda lines, _, *rest, **named: print_logs(lines, sys.stderr, *rest, **named)


def _refuse_unshared_paths(ray: Any, config: Config) -> None:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    marker = f"{config.output}/logs/.seen-by-{ray.get_runtime_context().get_job_id()}-{os.getpid()}"
    own_node = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != own_node]
    if storage.is_local(config.output) and config.resources.autoscaling:
        os.makedirs(config.output, exist_ok=True)
        if os.stat(config.output).st_dev == os.stat("/").st_dev:
            raise UserError(f"{config.output} is on this node's own disk. {SHARED_STORAGE_CURE}")
    if not others:
        return
    sources = [config.corpus, *config.benchmarks.values()]
    inputs = [source.folder for source in sources if source.folder]
    # Ray gives the working directory to every node itself.
    paths = [marker, *(path for path in inputs if UPLOADED_FOLDER not in path and storage.exists(path))]
    storage.write_bytes(marker, b"")
    try:
        look = ray.remote(num_cpus=0)(lambda: [path for path in paths if not storage.exists(path)])
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in others]
        unseen = ray.get([look.options(scheduling_strategy=place).remote() for place in places])
    finally:
        storage.delete(marker)
    for node, missing in zip(others, unseen, strict=True):
        if missing:
            path = config.output if missing[0] == marker else missing[0]
            raise UserError(f"Node {node['NodeManagerAddress']} cannot see {path}. {SHARED_STORAGE_CURE}")
