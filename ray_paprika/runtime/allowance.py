"""How much of this machine is ours. Ray sees a container's limits, but not those of `taskset` or SLURM."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

OWN_GROUPS, ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
SLURM_CPUS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")


def cpus() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += [int(os.environ[name]) for name in SLURM_CPUS if os.environ.get(name, "").isdigit()]
    for group in _control_groups():
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota:
            limits.append(quota[0] // quota[1])
    return max(1, min(limits))


def memory_bytes() -> int | None:
    """None where no control group names a limit."""
    limits = []
    for group in _control_groups():
        limits += _numbers(group, "memory.max") or _numbers(group, "memory.limit_in_bytes")
    return min(limits, default=None)


def _control_groups() -> Iterator[Path]:
    """The folders of this process's groups and of those above them, in version 1 or 2."""
    with suppress(OSError):
        for line in OWN_GROUPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            yield from (ALL_GROUPS / controllers / folder for folder in [group, *group.parents])


def _numbers(group: Path, *files: str) -> list[int]:
    """Empty if a file is missing or sets no limit, which it spells `max` or `-1`."""
    try:
        words = [word for file in files for word in (group / file).read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []
