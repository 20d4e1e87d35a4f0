"""Pretraining and the downstream Transformer against plain PyTorch."""

import itertools
import json
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.harness import WIDTH, corpus, median_seconds, paprika, report
from benchmarks.plain import PlainPretraining, PlainTransformerHead
from ray_paprika.evaluation.downstream import Inputs
from ray_paprika.evaluation.heads import TransformerHead
from ray_paprika.evaluation.samples import Samples
from ray_paprika.hardware import keep_freed_memory
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pretraining.batches import on_device
from ray_paprika.pretraining.loop import Model
from ray_paprika.settings.load import load_config

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
COIN_STEPS = 778
SPEED, WAITING = "speed/segments_per_second", "speed/share_waiting_for_data"


def pretrain(config: Path, *overrides: str) -> tuple[list[dict[str, Any]], float, int]:
    """The history, the seconds of the whole command once the labels are there, and the corpus's segments."""
    paprika("label", config, *overrides)
    run = paprika("pretrain", config, *overrides)
    manifest = json.loads((Path(run.result["model"]).parent / "manifest.json").read_text())
    return manifest["history"], run.seconds, run.result["segments"]


def _plain(config: Path, overrides: list[str]) -> tuple[list[float], float]:
    """Each update's loss, and the last epoch's speed, on the batches that the command saw."""
    job = Pipeline(load_config(config, overrides)).model.job()
    plain = PlainPretraining(Model(job).to(DEVICE), job.settings.learning_rate)
    batches = [on_device(arrays, torch.device(DEVICE)) for arrays in job.plan.batches()]
    first, last = batches[: len(batches) // 2], batches[len(batches) // 2 :]
    losses, started = [plain.step(batch) for batch in first], time.perf_counter()
    losses += [plain.step(batch) for batch in last]
    return losses, sum(len(batch["features"]) for batch in last) / (time.perf_counter() - started)


def pretraining(folder: Path) -> None:
    config = corpus(folder / "few", 1_000)
    paper = [f"output={folder}/out", "preset=paper", "graph.matches_per_segment=3", "pretrain.epochs=2"]
    history, _, _ = pretrain(config, *paper)
    losses, plain = _plain(config, paper)
    # With so few updates, each has an entry of its own.
    gap = max(abs(entry["loss/total"] / loss - 1) for entry, loss in zip(history, losses, strict=True))
    rate = statistics.median(entry[SPEED] for entry in history[len(history) // 2 :])
    report(
        "Pretraining, paper preset",
        f"{rate / plain:.1f} times plain",
        f"{rate:,.0f} against {plain:,.0f} segments/s; losses within {gap:.0e}",
    )

    history, seconds, segments = pretrain(corpus(folder / "more", 100_000), f"output={folder}/out")
    whole, loop = history[-1]["epoch"] * segments / seconds, _median(history, SPEED)
    report(
        "Pretraining, default preset, the whole command",
        f"{whole / plain:.0f} times plain",
        f"{whole:,.0f} segments/s in {seconds:.0f} s; {loop:,.0f} in the loop",
    )
    report("Waiting for data", f"{_median(history, WAITING):.1%}")

    many = corpus(folder / "many", 20_000, steps=100_000, articles=10_000)
    rate = _median(pretrain(many, f"output={folder}/out", "pretrain.epochs=8")[0], SPEED)
    report("The loop at 100,000 steps", f"{rate / loop:.0%} of its speed", f"{rate:,.0f} segments/s")


def _median(history: list[dict[str, Any]], key: str) -> float:
    return float(statistics.median(entry[key] for entry in history))


def downstream(_: Path) -> None:
    """Evaluation runs one fit per core, so one thread is what users get. Two are shown beside it."""
    cases = []
    for threads, length in itertools.product((1, 2), (16, 60)):
        torch.set_num_threads(threads)
        features = np.random.default_rng(0).standard_normal((16 * length, WIDTH), np.float32)
        samples = Samples(np.arange(len(features)), np.arange(17) * length, np.arange(16), np.zeros(16))
        inputs = Inputs(features, samples, False, DEVICE)
        ours = TransformerHead(WIDTH, length, 768, COIN_STEPS).to(DEVICE)
        plain = PlainTransformerHead(ours)
        gap = (ours(*inputs(np.arange(16))) - plain(*inputs(np.arange(16)))).abs().max().item()
        cases.append((threads, length, inputs, ours, gap, _step_seconds(plain, inputs, None)))
    keep_freed_memory()  # as our workers do; it cannot be undone, so the baselines came first
    for threads, length, inputs, ours, gap, slow in cases:
        torch.set_num_threads(threads)
        fast = _step_seconds(ours, inputs, True)
        detail = f"{fast * 1e3:.1f} against {slow * 1e3:.0f} ms a step; logits within {gap:.0e}"
        report(
            f"Downstream Transformer, {length} segments, {threads} thread(s)",
            f"{slow / fast:.1f} times plain",
            detail,
        )


def _step_seconds(model: torch.nn.Module, inputs: Inputs, fused: bool | None) -> float:
    optimizer, chosen = (
        torch.optim.Adam(model.parameters(), 1e-4, weight_decay=1e-3, fused=fused),
        np.arange(16),
    )

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(*inputs(chosen)), inputs.send(chosen))
        loss.backward()
        optimizer.step()
        return loss.item()

    return median_seconds(step, 31)
