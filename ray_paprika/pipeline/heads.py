"""A benchmark under one adapter, or raw → a trained downstream head."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ray_paprika.evaluation.contract import Problem
from ray_paprika.evaluation.tasks import task_named
from ray_paprika.pipeline.benchmark import Benchmark
from ray_paprika.pipeline.graph import GraphStage
from ray_paprika.runtime.cards import own_device
from ray_paprika.store.stage import Stage

if TYPE_CHECKING:
    from ray_paprika.evaluation.features import Source, Streams

UNUSED_SETTINGS = {
    "mlp": {"transformer_learning_rate", "attention_heads", "feedforward"},
    "transformer": {"mlp_learning_rate"},
}
UNUSED_SETTINGS["plan"] = UNUSED_SETTINGS["mlp"]
_last_encoding: dict[tuple[str, "Source", str | None], "Streams"] = {}


class HeadManifest(BaseModel):
    task: str
    head: str


@dataclass(frozen=True, eq=False)
class TrainedHead(Stage[HeadManifest]):
    name = "heads"
    version = 1

    benchmark: Benchmark
    model: Stage[Any] | None  # its folder holds `adapter`
    graph: GraphStage | None  # only for knowledge transfer
    task: str
    head: str

    def settings(self) -> dict[str, Any]:
        unused = {"tasks", "heads", *UNUSED_SETTINGS.get(self.head, ())}
        if not self.graph:
            unused.add("transfer")
        chosen = self.config.evaluate.model_dump(exclude=unused)
        return {f"evaluate.{key}": value for key, value in chosen.items()} | {
            "task": [self.task, task_named(self.task).version],
            "head": self.head,
            "seed": self.config.seed,
        }

    def work(self) -> HeadManifest:
        from ray_paprika.evaluation.features import Scaling
        from ray_paprika.evaluation.saved_head import DownstreamHead, head_class

        config, stored, streams = self.config, self.benchmark.stored, self.streams()
        samples, classes = stored.samples(self.task), stored.class_names(self.task)
        scaling = (
            Scaling.standard(streams, samples) if config.evaluate.standardize else Scaling.unchanged(streams)
        )
        features, samples = scaling.apply(streams, samples)
        problem = Problem(
            features, samples, len(classes), self.head, config.evaluate, config.seed, own_device()
        )
        model = head_class(self.task).fit(problem)
        raw_width = self.benchmark.features.manifest.width
        DownstreamHead(config.output, self.task, classes, raw_width, self._source(), scaling, model).save(
            self.folder
        )
        return HeadManifest(task=self.task, head=self.head)

    def streams(self) -> "Streams":
        """The encoded benchmark. It is never stored, but the next fit in this process often needs it too."""
        source, stored = self._source(), self.benchmark.stored
        apart = task_named(self.task).segments_apart
        key = self.benchmark.folder, source, self.task if apart else None
        if key not in _last_encoding:
            _last_encoding.clear()
            videos = [video.features for video in stored.videos()]
            if apart:
                rows = stored.samples(self.task).rows
                _last_encoding[key] = source.encode_apart(self.config.output, videos, rows, own_device())
            else:
                _last_encoding[key] = source.encode(self.config.output, videos, own_device())
        return _last_encoding[key]

    def _source(self) -> "Source":
        from ray_paprika.evaluation.features import Source

        model = self._inside_output(self.model) if self.model else None
        if not self.graph:
            return Source(model)
        knowledge = self._inside_output(self.graph.knowledge)
        return Source(model, self.config.evaluate.transfer, self._inside_output(self.graph), knowledge)

    def _inside_output(self, stage: Stage[Any]) -> str:
        return stage.folder.removeprefix(f"{self.config.output}/")
