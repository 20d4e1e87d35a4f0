"""Labels → an adapter."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.labels.objectives import head_weights, targets_of, weighted_columns
from ray_paprika.pipeline.benchmark import Benchmark
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.label import LabelsStage
from ray_paprika.pipeline.start import SHAPE, UntrainedStage, given_adapter
from ray_paprika.pretraining.batches import WINDOW, BatchPlan, Shard
from ray_paprika.pretraining.saved import checkpoint_name, checkpoints, latest_whole
from ray_paprika.pretraining.schedule import epochs_for
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.cards import own_device
from ray_paprika.runtime.restarts import keep_training
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage

if TYPE_CHECKING:
    import torch

    from ray_paprika.evaluation.benchmark import StoredBenchmark
    from ray_paprika.pretraining.loop import Job

History = list[dict[str, float]]
OnReport = Callable[[dict[str, Any]], None]
WEIGHTS_PER_THREAD = 1_000_000
LEAST_READ_AHEAD = 1e8
CPU_READERS, MOST_GPU_READERS = 2, 14  # per worker
WEIGHT_SECONDS, CARD_SPEEDUP = 1e-10, 15  # a core's time for each weight and segment
CARD_BYTES, CONTEXT_BYTES, BYTES_PER_WEIGHT = 12e9, 1.3e9, 24  # what fits on a modest card


class ModelManifest(BaseModel):
    history: History = []
    kept_update: int = 0
    updates: int = 0


@dataclass(frozen=True, eq=False)
class ImportedStage(Stage[ModelManifest]):
    """An adapter trained elsewhere, stored as if it had been trained here."""

    name = "pretrain"
    version = 1

    knowledge: KnowledgeStage

    def settings(self) -> dict[str, Any]:
        return {"pretrain.checkpoint": storage.content_hash(self.config.pretrain.checkpoint)}

    def work(self) -> ModelManifest:
        given_adapter(str(self.config.pretrain.checkpoint), self.knowledge).save(self / "adapter")
        return ModelManifest()

    def train(self, on_history: Callable[[History], None] = lambda _: None) -> Self:
        return self.build()


@dataclass(frozen=True, eq=False)
class PretrainStage(Stage[ModelManifest]):
    name = "pretrain"
    version = 1

    start: UntrainedStage
    labels: LabelsStage
    benchmarks: tuple[Benchmark, ...]  # to probe on; empty unless the settings ask for that
    on_history: Callable[[History], None] = dataclasses.field(default=lambda _: None)

    def settings(self) -> dict[str, Any]:
        others = {"workers", "objectives", "weights", "start_from", "checkpoint", *SHAPE}
        settings = self.config.pretrain.model_dump(exclude=others)
        settings["objectives"] = weighted_columns(self.config)
        return {f"pretrain.{key}": value for key, value in settings.items()} | {"seed": self.config.seed}

    def train(self, on_history: Callable[[History], None] = lambda _: None) -> Self:
        """`build`, with a function that is called now and then with all entries so far."""
        # A request that the cluster cannot meet should not wait for the labels.
        with session.on_connect(lambda: capacity.require_room(self.config, self.config.pretrain.workers)):
            dataclasses.replace(self, on_history=on_history).build()
        return self.build()

    def work(self) -> ModelManifest:
        job, on_history = self.job(), self.on_history
        probed = [one.stored for one in self.benchmarks if one.supports("step_forecasting")]
        work = functools.partial(_train, job, probed, self.folder)
        if job.plan.updates == 0 or (session.works_in_place() and job.settings.workers == 1):
            self._train_here(job, work, lambda metrics: on_history(metrics["history"]))
        else:
            with console.progress("Pretraining", job.plan.updates) as show:

                def on_report(metrics: dict[str, Any]) -> None:
                    show(metrics["update"])
                    on_history(metrics["history"])

                self._train_on_workers(job, work, on_report)
        manifest = ModelManifest(updates=job.plan.updates, **storage.read_json(self / "train/result.json"))
        storage.delete_folder(self / "train")
        if probed and job.settings.keeps_best:
            console.say(
                f"Kept update {manifest.kept_update:,} of {manifest.updates:,}, by validation forecasting"
            )
        return manifest

    def load(self) -> capacity.Load:
        segments, weights = self.labels.build().manifest.segments, self._weights()
        seconds = segments * epochs_for(self.config.pretrain, segments) * weights * WEIGHT_SECONDS
        per_card = int(CARD_BYTES / (CONTEXT_BYTES + BYTES_PER_WEIGHT * weights))
        return capacity.Load(seconds, CARD_SPEEDUP, max(1, min(per_card, capacity.MOST_PER_CARD)))

    def job(self) -> "Job":
        from ray_paprika.pretraining.adapter import adapter_class
        from ray_paprika.pretraining.loop import Job

        config, settings, labels = self.config, self.config.pretrain, self.labels
        adapter, knowledge = adapter_class(self.start.manifest.kind), self.start.knowledge.build()
        targets = targets_of(config, labels.graph.manifest.model_dump())
        plan = BatchPlan(
            [Shard(*shard) for shard in labels.training_shards()],
            targets,
            settings.batch_size,
            WINDOW if adapter.reads_the_past else 1,
            epochs_for(settings, labels.manifest.segments),
            config.seed,
            adapter.arrangement(targets, knowledge.load()),
        )
        return Job(settings, plan, self.start / "adapter", knowledge.folder, config.resources)

    def _train_here(self, job: "Job", work: Callable[..., None], on_report: OnReport) -> None:
        """A sweep's trial is a worker already, so it is spared Ray Train's start-up."""
        import torch

        def report(metrics: dict[str, Any], checkpoint: bytes | None) -> None:
            if checkpoint:
                storage.write_bytes(self / f"train/alone/{checkpoint_name(metrics['update'])}", checkpoint)
                for older in checkpoints(self / "train")[1:]:
                    storage.delete(str(older.path))
            on_report(metrics)

        saved = latest_whole(self / "train")
        device = torch.device(own_device())
        work(saved.path, device, job.plan.batches(saved.update), report)

    def _train_on_workers(self, job: "Job", work: Callable[..., None], on_report: OnReport) -> None:
        from ray_paprika.runtime.feeding import Feed
        from ray_paprika.runtime.workers import run_workers

        def attempt(slots: capacity.Slots) -> None:
            saved = latest_whole(self / "train")
            ahead = max(self.config.resources.cache_gb * 1e9, LEAST_READ_AHEAD)
            # A checkpoint of the last update leaves nothing to read, but a dataset cannot be empty.
            rounds = job.plan.rounds_after(saved.update) or job.plan.rounds[-1:]
            read = functools.partial(job.plan.batches_of, saved.update)
            feed = Feed(rounds, read, ahead, self._readers(slots))
            loop = functools.partial(_on_worker, functools.partial(work, saved.path))
            run_workers(loop, slots, self / "train", feed=feed, on_report=on_report)

        keep_training(
            "Pretraining", attempt, lambda: self._slots(job), lambda: latest_whole(self / "train").update
        )

    def _slots(self, job: "Job") -> capacity.Slots:
        slots = capacity.worker_slots(self.config, job.settings.workers, load=self.load())
        # A thread with too little work only spins, which on a busy machine slows a step many times over.
        threads = math.ceil(self._weights() / WEIGHTS_PER_THREAD)
        return dataclasses.replace(slots, cpus=min(slots.cpus, threads))

    def _readers(self, slots: capacity.Slots) -> int:
        # The loop and Ray Data's scheduler take one each.
        spare_cores = capacity.total_cpus(self.config) // slots.count - 2
        return max(CPU_READERS, min(spare_cores, MOST_GPU_READERS)) if slots.gpus else CPU_READERS

    def _weights(self) -> int:
        targets = targets_of(self.config, self.labels.graph.manifest.model_dump())
        return head_weights(self.start.knowledge.manifest.width, targets, self.config.pretrain)


def _on_worker(work: Callable[..., None], device: "torch.device") -> None:
    from ray_paprika.runtime import feeding, workers

    def report(metrics: dict[str, Any], checkpoint: bytes | None) -> None:
        workers.report(metrics, checkpoint, checkpoint_name(metrics["update"]))

    work(device, feeding.own_batches(), report)


def _train(
    job: "Job",
    probed: list["StoredBenchmark"],
    folder: str,
    checkpoint: str | None,
    device: "torch.device",
    batches: Any,
    report: Any,
) -> None:
    from ray_paprika.evaluation.probe import ForecastingProbe
    from ray_paprika.evaluation.transfer import save_step_head
    from ray_paprika.pretraining.loop import Trainer

    probe = ForecastingProbe(probed) if probed else None
    trainer = Trainer(job, device, probe, storage.read_bytes(checkpoint) if checkpoint else None)
    adapter, record = trainer.run(batches, report), trainer.record
    if trainer.rank == 0:
        adapter.save(f"{folder}/adapter")
        if record.kept_update:
            save_step_head(trainer.model.heads, folder)
        storage.write_json(
            f"{folder}/train/result.json", {"history": record.history, "kept_update": record.kept_update}
        )
