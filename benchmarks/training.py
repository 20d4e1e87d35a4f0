"""Pretraining and the downstream Transformer against plain PyTorch."""

import itertools
import json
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
from ray_paprika.pretraining.batches import BatchPlan
from ray_paprika.pretraining.loop import initial_model
from ray_paprika.settings.load import load_config

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
COIN_STEPS = 778
SPEED, WAITING = "speed/segments_per_second", "speed/share_waiting_for_data"


def _history(config: Path, *overrides: str) -> list[dict[str, Any]]:
    model = Path(paprika("pretrain", config, *overrides).result["model"])
    return list(json.loads((model.parent / "manifest.json").read_text())["history"][1:])


def _plain(config: Path, overrides: list[str]) -> tuple[list[float], float]:
    """Each epoch's loss, and the last epoch's speed, on the batches that the command saw."""
    job = Pipeline(load_config(config, overrides)).pretraining.job()
    plain = PlainPretraining(initial_model(job).to(DEVICE), job.settings.learning_rate)
    plan, losses = BatchPlan(job.shards, job.objectives, WIDTH, job.settings.batch_size, job.seed), []
    for epoch in range(1, job.settings.epochs + 1):
        batches, started = list(plan.batches(range(epoch, epoch + 1), map, True)), time.perf_counter()
        losses.append(sum(plain.step(batch) * batch.global_rows for batch in batches) / plan.rows)
    return losses, plan.rows / (time.perf_counter() - started)


def pretraining(folder: Path) -> None:
    config = corpus(folder / "few", 1_000)
    paper = [f"output={folder}/out", "preset=paper", "graph.matches_per_segment=3", "pretrain.epochs=2"]
    ours = _history(config, *paper)
    losses, plain = _plain(config, paper)
    gap = max(abs(epoch["loss/total"] / loss - 1) for epoch, loss in zip(ours, losses, strict=True))
    rate = ours[-1][SPEED]
    report(
        "Pretraining, paper preset",
        f"{rate / plain:.1f} times plain",
        f"{rate:,.0f} against {plain:,.0f} segments/s; losses within {gap:.0e}",
    )

    config, default = corpus(folder / "more", 47_000), [f"output={folder}/out", "corpus.shard_segments=2048"]
    held = _history(config, *default, "pretrain.epochs=2")[-1]
    report(
        "Pretraining, default preset",
        f"{held[SPEED] / plain:.0f} times plain",
        f"{held[SPEED]:,.0f} segments/s",
    )
    streamed = _history(config, *default, "pretrain.epochs=2", "seed=1", "resources.cache_gb=0")[-1]
    report(
        "Waiting for data",
        f"{held[WAITING]:.1%} in memory, {streamed[WAITING]:.1%} streamed",
        f"streamed: {streamed[SPEED]:,.0f} segments/s",
    )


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
