"""Getting the most from this machine's CPU, memory and GPU."""

import ctypes
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ray_paprika.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def cpu_has_bf16() -> bool:
    """With these instructions a bf16 product is about three times as fast as float32; without, slower."""
    return sys.platform == "linux" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def keep_freed_memory() -> None:
    """By default glibc hands large blocks back at once, and every shard or step pays to map them again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For small operations. If another program holds a core, a team of threads waits for it at each one."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def card() -> str:
    """The device of a process that was given a GPU."""
    import torch

    if not torch.cuda.is_available():
        built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "CPUs only"
        raise UserError(
            f"Ray counts a GPU, but PyTorch {torch.__version__} (built for {built_for}) cannot use it. "
            "Install a PyTorch for this machine's driver (see docs/clusters.md), or set "
            "resources.actor_device=cpu and resources.train_device=cpu."
        )
    return "cuda"
