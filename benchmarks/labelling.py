"""`paprika label` against the bare matrix product, and how it grows."""

import os
import shutil
from pathlib import Path

import numpy as np

from benchmarks.harness import STEPS, WIDTH, Timed, corpus, median_seconds, paprika, report


def bare_product_rate() -> float:
    """Segments per second of the float32 score product alone, on all cores, at its best block size."""
    random = np.random.default_rng(0)
    steps = random.standard_normal((STEPS, WIDTH), np.float32)

    def rate(block: int) -> float:
        rows, out = random.standard_normal((block, WIDTH), np.float32), np.empty((block, STEPS), np.float32)
        return block / median_seconds(lambda: np.matmul(rows, steps.T, out=out), 9)

    return max(map(rate, (1024, 4096)))


def labelling(folder: Path) -> None:
    def label(segments: int) -> Timed:
        config = corpus(folder / str(segments), segments, clips=3)
        os.sync()  # else writing the simulated files back to disk is timed too
        return paprika("label", config, f"output={config.parent}/out")

    before, tiny, small, large, after = (
        bare_product_rate(),
        label(500),
        label(100_000),
        label(1_000_000),
        bare_product_rate(),
    )
    bare = (before + after) / 2

    def added(fewer: Timed, more: Timed) -> float:
        return float(more.result["segments"] - fewer.result["segments"]) / (more.seconds - fewer.seconds)

    rate = added(small, large)
    report(
        "Labelling, per added segment",
        f"{rate / bare:.0%} of the bare product",
        f"{rate:,.0f} against {bare:,.0f} segments/s",
    )
    report("Labelling, fixed cost", f"{tiny.seconds:.1f} s", f"{tiny.result['segments']} segments")
    report("Time, 100,000 to 1,000,000 segments", f"{small.seconds:.0f} s to {large.seconds:.0f} s")
    for who, less, more in [
        ("Driver", small.driver_bytes, large.driver_bytes),
        ("Largest worker", small.worker_bytes, large.worker_bytes),
    ]:
        report(
            f"{who} memory, 100,000 to 1,000,000",
            f"{more / less - 1:+.0%}",
            f"{less / 1e6:.0f} to {more / 1e6:.0f} MB",
        )

    output = folder / "1000000/out"
    files = [*(output / "pool/match").rglob("*"), *(output / "labels").rglob("*")]
    stored = sum(file.stat().st_size for file in files)
    report("Stored labels and matches", f"{stored / large.result['segments']:.0f} bytes a segment")

    def in_float32(segments: int) -> Timed:
        shutil.rmtree(again := folder / f"{segments}/out")
        return paprika(
            "label", again.parent / "config.yaml", f"output={again}", "resources.bf16_matching=false"
        )

    rate = added(in_float32(100_000), in_float32(1_000_000))
    report("Labelling without bf16", f"{rate / bare:.0%} of the bare product", f"{rate:,.0f} segments/s")

    def relabel(hops: int) -> float:
        shutil.rmtree(output / "labels")
        return paprika(
            "label", output.parent / "config.yaml", f"output={output}", f"labels.hops={hops}"
        ).seconds

    one, three = np.min([(relabel(1), relabel(3)) for _ in range(2)], 0)
    report(
        "3 hops against 1",
        f"{(three - one) / large.seconds:+.1%} of the whole",
        f"last stage alone: {three:.1f} against {one:.1f} s",
    )


def many_steps(folder: Path) -> None:
    config = corpus(folder, 50_000, steps=100_000, articles=10_000, corpus_tasks=25_000)
    # One-segment videos bring the number of corpus tasks up to 25,000.
    rows = np.load(folder / "steps.npy")
    for task in range(25_000):
        np.save(folder / f"features/short{task}.npy", rows[None, 4 * task])
    with (folder / "tasks.csv").open("a") as table:
        table.writelines(f"\nshort{task},Task {task}" for task in range(25_000))
    run = paprika("label", config, f"output={folder}/out")
    report(
        "100,000 steps, 25,000 corpus tasks",
        f"{run.total_bytes / 1e9:.1f} GB in all",
        f"{run.result['segments']:,} segments in {run.seconds:.0f} s",
    )
