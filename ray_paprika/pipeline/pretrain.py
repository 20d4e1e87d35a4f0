"""Labels → an adapter."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.labels.objectives import Objective, head_weights
from ray_paprika.pipeline.benchmark import Benchmark
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.parallel import own_device
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

if TYPE_CHECKING:
    import torch

    from ray_paprika.pretraining.loop import PretrainingJob

History = list[dict[str, float]]
WEIGHTS_PER_THREAD = 1_000_000


class Pretraining:
    def __init__(
        self,
        config: Config,
        labels: Artifact,
        inputs: tuple[Artifact, list[str]],
        objectives: Sequence[Objective],
        benchmarks: Sequence[Benchmark],
    ) -> None:
        self.config, self.labels, self.inputs, self.objectives = config, labels, inputs, objectives
        self.width = inputs[0].manifest["width"]
        self.benchmarks = [benchmark for benchmark in benchmarks if benchmark.supports("step_forecasting")]
        settings = config.pretrain.model_dump(exclude={"workers", "objectives", "weights"})
        recipe = labels, inputs[0], objectives, settings, config.seed, self.benchmarks
        self.artifact = Artifact.of(config.output, "pretrain", recipe)

    def run(self, on_history: Callable[[History], None]) -> Artifact:
        """`on_history` is called now and then with all epochs so far."""
        return self.artifact.build(lambda: self._train(on_history))

    def _train(self, on_history: Callable[[History], None]) -> dict[str, Any]:
        config, job = self.config, self.job()
        if session.in_worker and config.pretrain.workers == 1:  # a sweep's trial: spare Ray Train's start-up
            import torch

            from ray_paprika.pretraining.loop import Trainer

            trainer = Trainer(job, torch.device(own_device()))
            trainer.run(on_epoch=lambda _: on_history(trainer.record.history))
        else:
            from ray_paprika.runtime.workers import run_workers

            slots = capacity.worker_slots(config, config.pretrain.workers)
            # A thread with too little work only spins, which on a busy machine slows a step many times over.
            useful = math.ceil(head_weights(self.width, job.objectives, job.settings) / WEIGHTS_PER_THREAD)
            slots = dataclasses.replace(slots, cpus=min(slots.cpus, useful))
            steps = job.settings.epochs * math.ceil(self.labels.manifest.segments / job.settings.batch_size)
            with console.polled_progress("Pretraining", steps, lambda: self._relay_progress(on_history)):
                run_workers(functools.partial(_train_on_worker, job), slots, job.folder)
        progress = storage.read_json(self.artifact / "progress.json")
        storage.delete(self.artifact / "checkpoint.safetensors")
        if self.benchmarks:
            console.say(f"Kept epoch {progress['best_epoch']}, chosen on validation forecasting")
        return {"history": progress["history"], "best_epoch": progress["best_epoch"]}

    def job(self) -> "PretrainingJob":
        from ray_paprika.pretraining.batches import Shard
        from ray_paprika.pretraining.loop import PretrainingJob

        config, (start, paths), rows = self.config, self.inputs, self.labels.manifest.rows
        return PretrainingJob(
            self.artifact.folder,
            config.pretrain,
            config.seed,
            start / "start",
            [
                Shard(count, paths[index], self.labels.shard(index))
                for index, count in enumerate(rows)
                if count
            ],
            self.objectives,
            [benchmark.stored for benchmark in self.benchmarks],
            in_memory=sum(rows) * 4 * self.width * config.pretrain.workers <= config.resources.cache_gb * 1e9,
            compile=config.resources.compile,
        )

    def _relay_progress(self, on_history: Callable[[History], None]) -> int:
        if not storage.exists(self.artifact / "progress.json"):
            return 0
        progress = storage.read_json(self.artifact / "progress.json")
        on_history(progress["history"])
        return int(progress["step"])


def _train_on_worker(job: "PretrainingJob", device: "torch.device") -> None:
    from ray_paprika.pretraining.loop import Trainer
    from ray_paprika.runtime.workers import ray_data_feed

    Trainer(job, device).run(ray_data_feed)


def import_checkpoint(config: Config, path: str, width: int) -> Artifact:
    """An adapter trained elsewhere, stored as if it had been trained here."""
    artifact = Artifact.of(config.output, "pretrain", storage.content_hash(path), width)

    def make() -> dict[str, Any]:
        from ray_paprika.pretraining.adapter import Adapter

        adapter = Adapter.load(path)
        if adapter.width != width:
            raise UserError(f"{path} takes features of width {adapter.width}, but yours have width {width}.")
        adapter.save(artifact / "adapter")
        return {"history": [], "best_epoch": 0}

    return artifact.build(make)
