"""The pretraining loop. It runs alone, or as one rank of an initialised process group."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook

from ray_paprika.errors import UserError
from ray_paprika.evaluation.benchmark import StoredBenchmark
from ray_paprika.evaluation.probe import ForecastingProbe
from ray_paprika.labels.objectives import Objective
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.batches import Batch, BatchPlan, Feed, Shard, prefetched
from ray_paprika.pretraining.checkpoint import Record, load_checkpoint, save_checkpoint
from ray_paprika.pretraining.heads import PretrainingModel
from ray_paprika.settings.schema import Pretrain
from ray_paprika.store import storage

STEP_HEADS = ("vnm", "vsm", "ds")  # the first one trained is kept, for knowledge transfer
PROGRESS_EVERY_SECONDS = 2


@dataclass(frozen=True)
class PretrainingJob:
    folder: str
    settings: Pretrain
    seed: int
    start: str  # an adapter whose untrained parts are fitted to the corpus
    shards: Sequence[Shard]
    objectives: Sequence[Objective]
    benchmarks: Sequence[StoredBenchmark] = ()
    in_memory: bool = True
    compile: bool = False


def initial_model(job: PretrainingJob) -> PretrainingModel:
    start = Adapter.load(job.start)
    torch.manual_seed(job.seed)
    adapter = Adapter(start.kind, start.width, job.settings.bottleneck, start.description["article_sizes"])
    adapter.load_state_dict(dict(start.named_buffers()), strict=False)
    return PretrainingModel(adapter, job.objectives, job.settings)


class Trainer:
    def __init__(self, job: PretrainingJob, device: torch.device) -> None:
        self.job, self.device, self.on_gpu = job, device, device.type == "cuda"
        self.rank, self.workers = (
            (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        )
        self.model = initial_model(job).to(device)
        rate, decay = job.settings.learning_rate, job.settings.weight_decay
        self.optimizer = torch.optim.Adam(self.model.parameters(), rate, weight_decay=decay, fused=True)
        self.record = load_checkpoint(f"{job.folder}/checkpoint.safetensors", self.model, self.optimizer)
        self.weights = torch.tensor([objective.weight for objective in job.objectives], device=device)
        self.probes = [ForecastingProbe(b, self.model.adapter) for b in job.benchmarks if self.rank == 0]
        self.plan = BatchPlan(
            job.shards,
            job.objectives,
            self.model.adapter.width,
            job.settings.batch_size,
            job.seed,
            self.rank,
            self.workers,
        )
        self.forward: nn.Module = self.model
        if self.workers > 1:
            parallel = nn.parallel.DistributedDataParallel(
                self.model, broadcast_buffers=False, gradient_as_bucket_view=True
            )
            if self.on_gpu:
                parallel.register_comm_hook(None, bf16_compress_hook)
            self.forward = parallel
        if job.compile:
            self.forward.compile(dynamic=True)

    def run(self, feed: Feed = map, on_epoch: Callable[[dict[str, float]], None] = lambda _: None) -> None:
        """Train the epochs that the checkpoint lacks, then write the chosen adapter into the job's folder."""
        torch.set_flush_denormal(True)
        if not self.record.history:
            self._close_epoch({"epoch": 0})
        epochs = range(len(self.record.history), self.job.settings.epochs + 1)
        batches = prefetched(map(self.pinned, self.plan.batches(epochs, feed, self.job.in_memory)))
        for epoch in epochs:
            self._close_epoch(self._train_epoch(epoch, batches))
            on_epoch(self.record.history[-1])
        if self.rank == 0:
            self._save_choice()

    def step(self, batch: Batch) -> torch.Tensor:
        """One update. Returns this worker's summed losses, without waiting for the device."""
        rows, *positives = (t.to(self.device, non_blocking=True) for t in (batch.rows, *batch.positives))
        self.optimizer.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.on_gpu):
            losses = self.forward(rows, positives)
        # DDP averages over workers; this makes that the mean over the global batch.
        (losses @ self.weights * (self.workers / batch.global_rows)).backward()
        self.optimizer.step()
        return losses.detach()

    def pinned(self, batch: Batch) -> Batch:
        if not self.on_gpu:
            return batch
        return Batch(
            batch.rows.pin_memory(), [flat.pin_memory() for flat in batch.positives], batch.global_rows
        )

    def _train_epoch(self, epoch: int, batches: Iterator[Batch]) -> dict[str, float]:
        totals, waited = torch.zeros_like(self.weights, dtype=torch.float64), 0.0
        started = reported = idle_since = time.perf_counter()
        for step, batch in enumerate(itertools.islice(batches, self.plan.steps), 1):
            waited += time.perf_counter() - idle_since
            totals += self.step(batch)
            if self.rank == 0 and time.perf_counter() - reported > PROGRESS_EVERY_SECONDS:
                self._write_progress((epoch - 1) * self.plan.steps + step)
                reported = time.perf_counter()
            idle_since = time.perf_counter()
        if self.workers > 1:
            dist.all_reduce(totals)
        losses = (totals / self.plan.rows).tolist()
        if not np.isfinite(losses).all():
            raise UserError(f"The loss diverged in epoch {epoch}. Lower pretrain.learning_rate.")
        seconds = time.perf_counter() - started
        return {
            "epoch": epoch,
            "loss/total": float(np.dot(losses, self.weights.tolist())),
            **{f"loss/{o.column}": loss for o, loss in zip(self.job.objectives, losses, strict=True)},
            "speed/segments_per_second": self.plan.rows / seconds,
            "speed/share_waiting_for_data": waited / seconds,
        }

    def _close_epoch(self, entry: dict[str, float]) -> None:
        record = self.record
        record.history.append(entry)
        if self.rank:
            return
        if self.probes:
            accuracy, error = np.mean([probe(self.model.adapter) for probe in self.probes], 0).tolist()
            entry |= {"probe/forecasting": accuracy, "probe/standard_error": error}
        if not self.probes or entry["epoch"] == 0 or self._beats_best(entry):
            record.best_epoch = int(entry["epoch"])
            kept = ("adapter.", *self._step_head())
            weights = self.model.named_parameters()
            record.best_weights = {k: v.detach().clone() for k, v in weights if k.startswith(kept)}
        if entry["epoch"]:
            save_checkpoint(f"{self.job.folder}/checkpoint.safetensors", self.model, self.optimizer, record)
        self._write_progress(int(entry["epoch"]) * self.plan.steps)

    def _beats_best(self, entry: dict[str, float]) -> bool:
        best = self.record.history[self.record.best_epoch]
        if best["epoch"] > 0:
            return entry["probe/forecasting"] > best["probe/forecasting"]
        if not self.job.settings.start_competes or self.model.adapter.kind == "paper":  # that starts as noise
            return True
        # The best of several epochs is partly luck, so it must beat the start by more than the noise.
        return entry["probe/forecasting"] > best["probe/forecasting"] + best["probe/standard_error"]

    def _step_head(self) -> list[str]:
        return [f"heads.{column}." for column in STEP_HEADS if column in self.model.heads][:1]

    def _write_progress(self, step: int) -> None:
        progress = {"step": step, "history": self.record.history, "best_epoch": self.record.best_epoch}
        storage.write_json(f"{self.job.folder}/progress.json", progress)

    def _save_choice(self) -> None:
        record: Record = self.record
        self.model.load_state_dict(record.best_weights, strict=False)
        self.model.adapter.save(f"{self.job.folder}/adapter")
        head = {k.removeprefix("heads."): v for k, v in record.best_weights.items() if k.startswith("heads.")}
        if head and record.best_epoch:
            storage.write_bytes(f"{self.job.folder}/step_head.safetensors", safetensors.torch.save(head))
        self._write_progress(self.job.settings.epochs * self.plan.steps)
