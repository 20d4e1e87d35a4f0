"""`paprika label` on as many videos as HowTo100M has. They are tiny, so what shows is the cost per video."""

import io
from pathlib import Path

import numpy as np

from benchmarks.harness import paprika, report
from ray_paprika.simulation.corpus import numbered_articles, simulate

VIDEOS, ARTICLES, STEPS_PER_ARTICLE, SEGMENTS, WIDTH = 1_000_000, 1000, 4, 2, 32


def tiny_corpus(folder: Path, videos: int) -> Path:
    articles = numbered_articles(ARTICLES, ARTICLES * STEPS_PER_ARTICLE)
    config = simulate(folder, articles, videos=0, width=WIDTH, annotate=False)
    steps = np.load(folder / "steps.npy").reshape(ARTICLES, STEPS_PER_ARTICLE, WIDTH)
    random = np.random.default_rng(0)
    with (folder / "tasks.csv").open("a") as tasks:
        for number in range(videos):
            article, buffer = number % ARTICLES, io.BytesIO()
            noise = random.standard_normal((SEGMENTS, WIDTH), np.float32) / WIDTH
            np.save(buffer, steps[article, :SEGMENTS] + noise)
            (folder / f"features/video{number:07d}.npy").write_bytes(buffer.getvalue())
            tasks.write(f"\nvideo{number:07d},Task {article}")
    return config


def many_videos(folder: Path) -> None:
    config = tiny_corpus(folder, VIDEOS)
    for title in ("first run", "rerun"):
        run = paprika("label", config, f"output={folder}/out")
        report(
            f"{VIDEOS:,} videos, {title}",
            f"{run.driver_bytes / 1e6:.0f} MB in the driver",
            f"{run.result['segments']:,} segments in {run.seconds:.0f} s",
        )
