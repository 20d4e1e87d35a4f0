"""Getting a Ray to work with: starting a private one or joining a cluster, or saying why that failed."""

import atexit
import os
import shutil
import socket
import tempfile
from typing import Any
from urllib.parse import urlsplit

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.runtime import allowance, orphans
from ray_paprika.runtime.private import private_environment, restore_user_proxy

QUIET: dict[str, Any] = {"log_to_driver": False, "configure_logging": False}
OBJECT_STORE_SHARE, LARGEST_OBJECT_STORE = 0.3, 200 * 10**9  # Ray's own
LONGEST_TEMPORARY_FOLDER = 35  # a socket's path may have 103 bytes, and Ray adds 68
ANSWER_SECONDS = 10
GRPC_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
ADDRESS_CURE = (
    "On a node of the cluster, set it to `auto` or to the head's HOST:6379. From elsewhere, submit a job: "
    "`ray job submit --address http://HOST:8265 -- paprika ...`. To work on this machine alone, unset it."
)


def limit_object_store() -> None:
    """Ray would go by the whole machine's memory. It reads this when it is imported."""
    if memory := allowance.memory_bytes():
        most = min(int(OBJECT_STORE_SHARE * memory), LARGEST_OBJECT_STORE)
        os.environ.setdefault("RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", str(most))


def start_private(cpus: int | None) -> None:
    import ray

    temporary = os.path.abspath(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp")
    if len(os.fsencode(temporary)) > LONGEST_TEMPORARY_FOLDER:
        _shorten(temporary)
    os.environ.update(private_environment(), RAY_enable_metrics_collection="0")  # nobody reads them
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # it read the environment on import
    try:
        try:
            _start_once(ray, cpus)
        except Exception as error:  # Ray raises the base class
            if "timed out" not in str(error).lower():
                raise
            console.warn("Ray did not start in time, and is started once more.")
            _start_once(ray, cpus)
    except Exception as error:
        raise UserError(
            f"Ray could not start: {_gist(error)} Most often the machine is too busy, or short of memory or "
            f"disk. Ray's own logs are in {temporary}/ray. Then run the same command again."
        ) from None
    finally:
        restore_user_proxy()


def _start_once(ray: Any, cpus: int | None) -> None:
    try:
        with orphans.none_left():
            ray.init("local", num_cpus=cpus or allowance.cpus(), include_dashboard=False, **QUIET)
    except Exception:
        ray.shutdown()
        raise


def _shorten(folder: str) -> None:
    """By a link, so that Ray's logs and spilled objects stay on the disk that the user chose."""
    os.makedirs(folder, exist_ok=True)
    own = tempfile.mkdtemp(prefix="paprika-", dir="/tmp")
    atexit.register(shutil.rmtree, own, ignore_errors=True)
    os.symlink(folder, f"{own}/t")
    os.environ["RAY_TMPDIR"] = f"{own}/t"


def join(address: str) -> None:
    import ray

    if address != "auto" and (fault := _fault_of(address)):
        raise UserError(f"RAY_ADDRESS is {address}, {fault}. {ADDRESS_CURE}")
    try:
        ray.init(**QUIET)
    except Exception as error:  # of many kinds: no cluster, another version, no token
        ray.shutdown()
        raise UserError(
            f"RAY_ADDRESS is {address}, and joining it failed: {_gist(error)} {ADDRESS_CURE}"
        ) from None


def _fault_of(address: str) -> str | None:
    """Ray would try a wrong address for minutes, without a word."""
    if address.startswith("ray://"):
        return "which is for Ray Client, through which Ray Data and Ray Train do not work"
    if "://" in address:
        return "which is for submitting jobs, not for joining a cluster"
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        return "which is not of the form HOST:PORT"
    try:
        with socket.create_connection((host, port), ANSWER_SECONDS) as connection:
            connection.sendall(GRPC_GREETING)
            is_web_server = connection.recv(5) in (b"HTTP/", b"<!DOC")
    except OSError as error:
        return f"where nothing answers ({error.strerror or error})"
    return "where a web server answers, such as Ray's dashboard" if is_web_server else None


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[:500].rstrip(".") + "."
