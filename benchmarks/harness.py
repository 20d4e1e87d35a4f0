"""What the benchmarks share: simulated data of the paper's size, and timed commands."""

import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from ray_paprika.simulation.corpus import numbered_articles, simulate

STEPS, ARTICLES, WIDTH, SEGMENTS_PER_VIDEO = 10_588, 1_053, 512, 44
REAL_DATA = Path(__file__).parents[2] / "shared/data"


class Timed(NamedTuple):
    seconds: float
    result: dict[str, Any]
    driver_bytes: int  # peak resident memory
    worker_bytes: int  # of the largest Ray worker or actor
    total_bytes: int  # of all processes together, counting shared pages in each


def corpus(folder: Path, segments: int, steps: int = STEPS, articles: int = ARTICLES, **options: Any) -> Path:
    videos, per_step = round(segments / SEGMENTS_PER_VIDEO), SEGMENTS_PER_VIDEO * articles / steps
    return simulate(
        folder, numbered_articles(articles, steps), videos, WIDTH, per_step, annotate=False, **options
    )


def paprika(*arguments: object) -> Timed:
    command = [sys.executable, "-m", "ray_paprika", *map(str, arguments), "--json"]
    driver = worker = total = 0
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        started, process = time.perf_counter(), psutil.Popen(command, stdout=output, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                children = [(child.name(), child.memory_info().rss) for child in process.children(True)]
                own = process.memory_info().rss
                driver, total = max(driver, own), max(total, own + sum(size for _, size in children))
                worker = max([worker, *(size for name, size in children if name.startswith("ray::"))])
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            raise RuntimeError(log.read().decode())
        output.seek(0)
        return Timed(seconds, json.load(output), driver, worker, total)


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """The first call warms up and is not counted."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return sorted(times[1:])[repeats // 2]


def report(what: str, figure: str, detail: str = "") -> None:
    print(f"| {what} | {figure} | {detail} |", flush=True)
