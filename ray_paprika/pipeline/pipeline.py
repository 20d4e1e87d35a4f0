"""The stages in order. Asking for one runs whatever it needs that is missing."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.labels.objectives import objective_table, weighted_columns
from ray_paprika.pipeline import sources
from ray_paprika.pipeline.adapter_inputs import prepare_inputs
from ray_paprika.pipeline.benchmark import Benchmark
from ray_paprika.pipeline.evaluate import Fit, plan_fits, run_fits
from ray_paprika.pipeline.graph import build_graph
from ray_paprika.pipeline.ingest import ingest
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.label import label
from ray_paprika.pipeline.match import match
from ray_paprika.pipeline.pretrain import History, Pretraining, import_checkpoint
from ray_paprika.pipeline.subtitles import match_subtitles
from ray_paprika.readers.annotations import Annotations
from ray_paprika.runtime import capacity, session
from ray_paprika.settings.schema import Config
from ray_paprika.store.artifacts import Artifact


class Pipeline:
    def __init__(self, config: Config) -> None:
        session.refuse_doomed_output(config)
        self.config = config

    def under(self, config: Config) -> "Pipeline":
        """A pipeline for other settings, which need not list the same files again."""
        other = Pipeline(config)
        if (config.corpus, config.benchmarks) == (self.config.corpus, self.config.benchmarks):
            other.annotations, other.corpus = self.annotations, self.corpus
        return other

    @cached_property
    def annotations(self) -> dict[str, Annotations]:
        return sources.all_annotations(self.config)

    @cached_property
    def corpus(self) -> sources.Selection:
        corpus = sources.select_corpus(self.config, self.annotations.values())
        held_out = (
            f"; {corpus.left_out:,} more are held out for validation and test" if corpus.left_out else ""
        )
        console.say_once(f"Corpus: {len(corpus.files):,} videos{held_out}")
        return corpus

    @cached_property
    def knowledge(self) -> Artifact:
        return KnowledgeStage(self.config).build()

    @cached_property
    def features(self) -> Artifact:
        return ingest(self.config, self.corpus, self.knowledge)

    @cached_property
    def matches(self) -> Artifact:
        features = self.features  # lists the corpus first: a wrong path should not wait for the steps
        return match(self.config, self.knowledge, features)

    @cached_property
    def graph(self) -> Artifact:
        if not (self.config.corpus.features or self.config.corpus.video_folder):
            return build_graph(self.config, self.knowledge, None, set())
        videos = {file.id for file in self.corpus.files}
        return build_graph(self.config, self.knowledge, self.matches, videos)

    @cached_property
    def labels(self) -> Artifact:
        config, spoken = self.config, None
        if "ds" in config.pretrain.objectives or config.corpus.subtitles:
            spoken = match_subtitles(config, self.knowledge, self.features, self.corpus.files)
        return label(config, self.matches, self.graph, spoken)

    @cached_property
    def benchmarks(self) -> list[Benchmark]:
        return [
            Benchmark(self.config, name, notes, self.knowledge) for name, notes in self.annotations.items()
        ]

    @cached_property
    def pretraining(self) -> Pretraining:
        """Ready to run: all that it reads is made, and whatever can be refused early has been."""
        config = self.config
        weighted_columns(config)
        with session.on_connect(lambda: capacity.worker_slots(config, config.pretrain.workers)):
            benchmarks = self.benchmarks
            objectives = objective_table(config, self.graph.manifest)
            labels, inputs = self.labels, prepare_inputs(config, self.knowledge, self.features)
        return Pretraining(config, labels, inputs, objectives, benchmarks)

    @cached_property
    def model(self) -> Artifact:
        """Where the adapter is, or will be once `train` has run."""
        if checkpoint := self.config.pretrain.checkpoint:
            return import_checkpoint(self.config, checkpoint, self.knowledge.manifest.width)
        return self.pretraining.artifact

    def train(self, on_history: Callable[[History], None] = lambda _: None) -> Artifact:
        return self.model if self.model.finished else self.pretraining.run(on_history)

    def require_benchmarks(self) -> None:
        if not self.config.benchmarks:
            raise UserError("Evaluation needs annotated videos. Name their annotations under `benchmarks`.")

    def fits(self, pretrained: bool) -> list[Fit]:
        graph = None if self.config.evaluate.transfer == "none" else self.graph
        return plan_fits(self.config, self.benchmarks, self.model if pretrained else None, graph)

    def evaluate(self) -> list[dict[str, Any]]:
        """Accuracy rows, each raw one followed by its pretrained one."""
        self.train()
        fits = [fit for pair in zip(self.fits(False), self.fits(True), strict=True) for fit in pair]
        run_fits(self.config, fits)
        return [fit.row() for fit in fits]

    def graph_outputs(self) -> dict[str, Any]:
        graph = self.graph
        return {
            "steps": self.knowledge / "steps.parquet",
            "edges": graph / "edges.parquet",
            "tasks": graph / "tasks.parquet",
        }

    def label_outputs(self) -> dict[str, Any]:
        labels = self.labels
        return {"segments": labels.manifest["segments"], **self.graph_outputs(), "labels": labels / "shards"}

    def statistics(self) -> dict[str, float]:
        counts = {f"graph/{key}": value for key, value in self.graph.manifest.items()}
        counts |= {
            f"graph/{key}": self.matches.manifest[key] for key in ("score_scale", "matches_per_segment")
        }
        counts |= {
            "corpus/segments": self.labels.manifest["segments"],
            "corpus/videos": self.features.manifest["videos"],
            "corpus/videos_held_out": self.corpus.left_out,
            "corpus/videos_unreadable": len(self.corpus.files) - self.features.manifest["videos"],
        }
        for benchmark in self.benchmarks:
            counts |= {f"data/{benchmark.name}/{key}": n for key, n in benchmark.artifact.manifest.items()}
        return {k: v for k, v in counts.items() if isinstance(v, int | float) and not k.endswith("/format")}
