"""The pretraining loop. It runs alone, or as one rank of an initialised process group."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from ray_paprika.errors import UserError
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.answer_heads import step_head
from ray_paprika.pretraining.batches import Arrays, Batch, BatchPlan, on_device
from ray_paprika.pretraining.captured import Captured
from ray_paprika.pretraining.checkpoint import Record, load_checkpoint, save_checkpoint
from ray_paprika.pretraining.choice import Probe, is_best
from ray_paprika.pretraining.schedule import learning_rate
from ray_paprika.settings.schema import Pretrain, Resources

PARTS = 10  # losses are logged after each, and with each checkpoint
CLOCK_EVERY_UPDATES = 10
PROGRESS_EVERY_SECONDS = 5
# Takes the metrics and, now and then on the first worker, a checkpoint. All workers call it alike.
Report = Callable[[dict[str, Any], bytes | None], None]


@dataclass(frozen=True)
class Job:
    settings: Pretrain
    plan: BatchPlan
    start: str  # the adapter's folder
    knowledge: str
    resources: Resources


class Model(nn.Module):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.adapter = Adapter.load(job.start).train()
        torch.manual_seed(job.plan.seed)
        self.heads = self.adapter.heads(job.plan.targets, job.settings, Knowledge.load(job.knowledge))

    def forward(self, tensors: dict[str, Tensor]) -> Tensor:
        return self.heads(self.adapter, Batch(tensors))


class Meter:
    """Sums since the last entry of the history."""

    def __init__(self, weights: Tensor) -> None:
        self.losses, self.segments = torch.zeros_like(weights), 0
        self.started, self.waited = time.perf_counter(), 0.0


class Trainer:
    def __init__(
        self, job: Job, device: torch.device, probe: Probe | None = None, checkpoint: bytes | None = None
    ) -> None:
        self.job, self.device, self.probe = job, device, probe
        self.rank = dist.get_rank() if dist.is_initialized() else 0
        self.workers = dist.get_world_size() if dist.is_initialized() else 1
        self.model = Model(job).to(device)
        optimizer = torch.optim.AdamW if job.settings.optimizer == "adamw" else torch.optim.Adam
        self.optimizer = optimizer(
            self.model.parameters(), weight_decay=job.settings.weight_decay, fused=True
        )
        self.record = load_checkpoint(checkpoint, self.model, self.optimizer) if checkpoint else Record()
        self.weights = torch.tensor([target.weight for target in job.plan.targets], device=device)
        self.updates, self.epoch_ends = job.plan.updates, job.plan.epoch_ends
        self.part_ends = {-(-self.updates * part // PARTS): part for part in range(1, PARTS + 1)}
        if job.resources.compile:
            self.model.compile(dynamic=True)
        replays = device.type == "cuda" and job.resources.cuda_graph and self.model.adapter.replayable
        self.captured = Captured(self._find_gradients, device) if replays else None

    def run(self, batches: Iterable[Arrays], report: Report = lambda metrics, checkpoint: None) -> Adapter:
        """Train on the batches that follow the checkpoint. Returns the adapter to keep."""
        torch.set_flush_denormal(True)
        record, meter = self.record, Meter(self.weights)
        if not record.history and self.job.settings.start_competes:
            self._add_entry({})
        reported = saved = idle_since = time.perf_counter()
        for arrays in batches:
            if self._is_idle():
                meter.waited += time.perf_counter() - idle_since
            segments = int(arrays["present"].sum())
            meter.losses.add_(self.step(arrays), alpha=segments)
            meter.segments += segments

            reports, saves = self._due(reported, saved)
            if saves or record.update in self.part_ends or self._is_candidate():
                self._add_entry(self._figures(meter))
                meter, reports = Meter(self.weights), True
            if reports:
                checkpoint = (
                    save_checkpoint(self.model, self.optimizer, record) if saves and not self.rank else None
                )
                report({"update": record.update, "history": record.history}, checkpoint)
                reported = time.perf_counter()
                saved = reported if saves else saved
            idle_since = time.perf_counter()
        self.model.load_state_dict(record.kept_weights, strict=False)
        return self.model.adapter.eval()

    def step(self, arrays: Arrays) -> Tensor:
        """One update. Returns each target's loss."""
        # Seeding each update leaves no random state to save.
        seed = hash((self.job.plan.seed, self.record.update, self.rank)) % 2**32
        (torch.cuda.manual_seed if self.device.type == "cuda" else torch.default_generator.manual_seed)(seed)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.job.settings, self.record.update, self.updates)
        if self.captured:
            losses = self.captured(arrays)
        else:
            losses = self._find_gradients(on_device(arrays, self.device))
        if self.workers > 1:
            self._average_gradients()
        self.optimizer.step()
        self.record.update += 1
        return losses

    def _find_gradients(self, tensors: dict[str, Tensor]) -> Tensor:
        self.optimizer.zero_grad()
        losses = self.model(tensors)
        (losses @ self.weights).backward()
        return losses.detach()

    def _average_gradients(self) -> None:
        """In place of DistributedDataParallel, whose hooks would put the exchange inside a CUDA graph."""
        gradients = []
        for weights in self.model.parameters():
            if weights.grad is None:  # another worker may have used them
                weights.grad = torch.zeros_like(weights)
            gradients.append(weights.grad.view(-1))
        joined = torch.cat(gradients).div_(self.workers)
        joined = joined.bfloat16() if joined.is_cuda else joined
        dist.all_reduce(joined)
        torch._foreach_copy_(gradients, joined.split([len(each) for each in gradients]))

    def _is_idle(self) -> bool:
        """A GPU may still be at work on earlier batches, and then nothing was lost by waiting."""
        return self.device.type != "cuda" or torch.cuda.current_stream().query()

    def _due(self, reported: float, saved: float) -> tuple[bool, bool]:
        """Whether to report, and whether to save. All workers go by the first one's clock."""
        if self.record.update % CLOCK_EVERY_UPDATES:
            return False, False
        now = time.perf_counter()
        due = [
            (now - reported >= PROGRESS_EVERY_SECONDS, now - saved >= self.job.resources.checkpoint_seconds)
        ]
        if self.workers > 1:
            dist.broadcast_object_list(due)
        return due[0]

    def _figures(self, meter: Meter) -> dict[str, float]:
        sums = torch.cat([meter.losses, meter.losses.new_tensor([meter.segments])])
        if self.workers > 1:
            dist.all_reduce(sums)
        losses, segments = (sums[:-1] / sums[-1]).tolist(), float(sums[-1])
        if not np.isfinite(losses).all():
            raise UserError(
                f"The loss diverged by update {self.record.update}. Lower pretrain.learning_rate."
            )
        seconds = time.perf_counter() - meter.started
        columns = (target.column for target in self.job.plan.targets)
        return {
            "loss/total": float(np.dot(losses, self.weights.tolist())),
            **{
                f"loss/{column.replace(':', '.')}": loss for column, loss in zip(columns, losses, strict=True)
            },
            "speed/segments_per_second": segments / seconds,
            "speed/share_waiting_for_data": meter.waited / seconds,
        }

    def _is_candidate(self) -> bool:
        """Whether these weights may be kept in place of the last ones."""
        update = self.record.update
        return self.job.settings.keeps_best and (update in self.epoch_ends or not update)

    def _add_entry(self, figures: dict[str, float]) -> None:
        record, update = self.record, self.record.update
        entry = {"update": update, "epoch": self.job.plan.epochs * update / max(1, self.updates), **figures}
        if update and update in self.part_ends:
            entry["part"] = self.part_ends[update]
        record.history.append(entry)
        if self.probe and (self._is_candidate() or ("part" in entry and self.job.settings.probe)):
            entry |= self.probe(self.model.adapter.eval())
            self.model.train()
        if not (self.probe and self.job.settings.keeps_best):
            record.kept_update = update
        elif self._is_candidate() and is_best(entry, record):
            record.kept_update = update
            record.kept_weights = {name: value.detach().clone() for name, value in self._lasting_weights()}

    def _lasting_weights(self) -> Iterable[tuple[str, Tensor]]:
        """The adapter's, and those of the head that knowledge transfer asks."""
        yield from self.model.adapter.named_parameters("adapter")
        if found := step_head(self.model.heads):
            number, head = found
            yield from head.named_parameters(f"heads.heads.{number}")
