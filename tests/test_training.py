"""The pretraining loop, without Ray."""

import copy
import dataclasses
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import random_knowledge

from benchmarks.plain import PlainPretraining
from ray_paprika.labels.objectives import Objective
from ray_paprika.pretraining import numpy_linear
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.batches import BatchPlan, Shard
from ray_paprika.pretraining.loop import PretrainingJob, Trainer
from ray_paprika.readers.shards import to_vector_column
from ray_paprika.settings.schema import Pretrain

OBJECTIVES = [Objective("vnm", 20, 1.0), Objective("vtm_wikihow", 6, 1.0)]
CPU = torch.device("cpu")


def table_of(numbers):
    """Rows that carry their own number in the features and the labels."""
    features = np.eye(8, dtype=np.float32)[numbers % 8] + numbers[:, None].astype(np.float32) / 1000
    labels = {
        "vnm": [[n % 8, 8 + n % 3] for n in numbers],
        "vtm_wikihow": [[n % 2][: n % 5] for n in numbers],
    }
    labels = {name: pa.array(lists, pa.list_(pa.int32())) for name, lists in labels.items()}
    return pa.table(labels | {"features": to_vector_column(features)})


def job_in(folder, kind="paper", **settings):
    Adapter.fitted(kind, random_knowledge([4], 8), [np.eye(8, dtype=np.float32)]).save(f"{folder}/start")
    paths = [f"{folder}/{n}.parquet" for n in range(3)]
    for n, path in enumerate(paths):
        pq.write_table(table_of(np.arange(50) + 50 * n), path)
    settings = Pretrain(**{"adapter": kind, "epochs": 4, "batch_size": 32} | settings)
    return PretrainingJob(
        str(folder), settings, 0, f"{folder}/start", [Shard(50, p, p) for p in paths], OBJECTIVES
    )


def losses(trainer):
    return [entry["loss/total"] for entry in trainer.record.history[1:]]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(1, 50), st.integers(1, 11))
def test_every_row_is_seen_once_an_epoch_on_any_number_of_workers(sizes, batch_size, workers):
    shards = [Shard(size, str(sum(sizes[:n])), "") for n, size in enumerate(sizes)]

    def feed(_, requests):
        return (table_of(np.arange(shard.rows) + int(shard.inputs)) for shard in requests)

    def global_batches(workers):
        plans = [BatchPlan(shards, OBJECTIVES, 8, batch_size, 0, rank, workers) for rank in range(workers)]
        steps = zip(*(plan.batches(range(1, 2), feed, in_memory=True) for plan in plans), strict=True)
        return [
            sorted(round(1000 * float(row.min())) for batch in step for row in batch.rows) for step in steps
        ]

    found = global_batches(workers)
    assert sorted(row for batch in found for row in batch) == list(range(sum(sizes)))
    assert all(len(batch) == batch_size for batch in found[:-1])
    assert workers not in (2, 4, 8) or found == global_batches(1)


@pytest.mark.parametrize("numpy_from", [0, 10**9])
def test_the_loss_follows_plain_pytorch_with_dense_targets(tmp_path, monkeypatch, numpy_from):
    monkeypatch.setattr(numpy_linear, "LARGE_WEIGHTS", numpy_from)
    trainer = Trainer(job_in(tmp_path, heads="paper", learning_rate=0.01), CPU)
    plain = PlainPretraining(copy.deepcopy(trainer.model), 0.01)
    for batch in trainer.plan.batches(range(3), map, in_memory=False):
        assert float(trainer.step(batch).sum()) / batch.global_rows == pytest.approx(
            plain.step(batch), rel=1e-4
        )


def test_an_interrupted_run_resumes_to_the_same_adapter(tmp_path):
    whole = Trainer(job_in(tmp_path / "whole"), CPU)
    whole.run()
    job, trained = dataclasses.replace(job_in(tmp_path / "cut"), in_memory=False), []

    def stop_after_two(entry):
        trained.append(entry["epoch"])
        if trained == [1, 2]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Trainer(job, CPU).run(on_epoch=stop_after_two)
    Trainer(job, CPU).run(on_epoch=stop_after_two)
    assert trained == [1, 2, 3, 4]
    assert (
        len({(tmp_path / name / "adapter/adapter.safetensors").read_bytes() for name in ("whole", "cut")})
        == 1
    )
    assert json.loads((tmp_path / "cut/progress.json").read_text())["best_epoch"] == 4


@pytest.mark.parametrize("objectives", [OBJECTIVES[:1], OBJECTIVES[1:], OBJECTIVES])
def test_any_subset_of_objectives_trains(tmp_path, objectives):
    """The release's fault 8."""
    trainer = Trainer(dataclasses.replace(job_in(tmp_path, "residual"), objectives=objectives), CPU)
    trainer.run()
    assert losses(trainer)[-1] < losses(trainer)[0]
    assert list(trainer.model.heads) == [objective.column for objective in objectives]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_follows_the_cpu_loss_and_never_waits_for_the_host(tmp_path):
    cpu, gpu = (Trainer(job_in(tmp_path / name), torch.device(name)) for name in ("cpu", "cuda"))
    cpu.run()
    gpu.run()
    assert losses(gpu) == pytest.approx(losses(cpu), rel=0.03)
    batch = gpu.pinned(next(gpu.plan.batches(range(1), map, in_memory=True)))
    torch.cuda.set_sync_debug_mode("error")
    try:
        gpu.step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.slow
def test_compiling_keeps_the_loss(tmp_path):
    plain, compiled = (
        Trainer(dataclasses.replace(job_in(tmp_path / str(on)), compile=on), CPU) for on in (False, True)
    )
    plain.run()
    compiled.run()
    assert losses(compiled) == pytest.approx(losses(plain), rel=1e-3)
