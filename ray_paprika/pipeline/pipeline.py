"""The stages, wired together. Asking for one runs nothing; its `build` runs whatever is missing."""

from functools import cached_property
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.labels.objectives import weighted_columns
from ray_paprika.pipeline.agreement import AgreementStage
from ray_paprika.pipeline.benchmark import Benchmark
from ray_paprika.pipeline.evaluate import Fit, may_be_possible, plan_fits, possible, run_fits
from ray_paprika.pipeline.examples import ExamplesStage
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.pipeline.graph import GraphStage
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.label import LabelsStage
from ray_paprika.pipeline.label_review import LabelReview
from ray_paprika.pipeline.match import MatchStage
from ray_paprika.pipeline.order import OrderStage
from ray_paprika.pipeline.pretrain import ImportedStage, PretrainStage
from ray_paprika.pipeline.sources import Selection, Sources
from ray_paprika.pipeline.speech import wants_speech
from ray_paprika.pipeline.start import UntrainedStage
from ray_paprika.pipeline.subtitles import SubtitlesStage
from ray_paprika.pipeline.tasks import TasksStage
from ray_paprika.readers.annotations import Annotations
from ray_paprika.reports.accuracy import FEATURES
from ray_paprika.runtime import session
from ray_paprika.settings.schema import Config
from ray_paprika.store.stage import Stage


class Pipeline:
    def __init__(self, config: Config, sources: Sources | None = None) -> None:
        session.refuse_doomed_output(config)
        self.config, self.sources = config, sources or Sources()

    def under(self, config: Config) -> "Pipeline":
        """A pipeline for other settings, which need not list the same files again."""
        return Pipeline(config, self.sources)

    @property
    def annotations(self) -> dict[str, Annotations]:
        return self.sources.annotations(self.config)

    @property
    def has_corpus(self) -> bool:
        return bool(self.config.corpus.folder)

    @cached_property
    def corpus(self) -> Selection:
        corpus = self.sources.corpus(self.config)
        held_out = f"; {corpus.left_out:,} more are held out for validation and test"
        console.say_once(f"Corpus: {len(corpus.files):,} videos{held_out if corpus.left_out else ''}")
        return corpus

    @cached_property
    def knowledge(self) -> KnowledgeStage:
        return KnowledgeStage(self.config)

    @cached_property
    def features(self) -> FeaturesStage:
        config, corpus = self.config, self.corpus
        held_out = tuple(
            FeaturesStage(config, each, self.knowledge) for each in self.sources.held_out(config)
        )
        return FeaturesStage(config, corpus, self.knowledge, held_out)

    def benchmark_features(self, name: str) -> FeaturesStage:
        return FeaturesStage(self.config, self.sources.benchmark(self.config, name), self.knowledge)

    @cached_property
    def tasks(self) -> TasksStage:
        return TasksStage(self.config, self.features)

    @cached_property
    def matches(self) -> MatchStage:
        tasks = self.tasks if self.config.labels.source == "decoded" else None
        return MatchStage(self.config, self.features, self.knowledge, tasks)

    @cached_property
    def graph(self) -> GraphStage:
        if not self.has_corpus:
            return GraphStage(self.config, None, None, self.knowledge)
        return GraphStage(self.config, self.tasks, self.matches, self.knowledge)

    @cached_property
    def order(self) -> OrderStage:
        if self.has_corpus:
            return OrderStage(self.config, self.knowledge, self.tasks, self.matches)
        held_out = frozenset(video for notes in self.annotations.values() for video in notes.held_out)
        return OrderStage(self.config, self.knowledge, None, None, held_out)

    @cached_property
    def examples(self) -> ExamplesStage:
        return ExamplesStage(self.config, self.knowledge, self.tasks, self.matches)

    @cached_property
    def subtitles(self) -> SubtitlesStage | None:
        if not wants_speech(self.config):
            return None
        return SubtitlesStage(self.config, self.features, self.knowledge, self.sources.speech(self.config))

    @cached_property
    def labels(self) -> LabelsStage:
        return LabelsStage(self.config, self.features, self.graph, self.matches, self.subtitles)

    @cached_property
    def benchmarks(self) -> list[Benchmark]:
        features = {name: self.benchmark_features(name) for name in self.annotations}
        agreement = AgreementStage(self.config, self.annotations, tuple(features.values()))
        return [
            Benchmark(self.config, name, notes, features[name], agreement)
            for name, notes in self.annotations.items()
        ]

    @cached_property
    def model(self) -> PretrainStage | ImportedStage:
        settings = self.config.pretrain
        if settings.checkpoint:
            return ImportedStage(self.config, self.knowledge)
        weighted_columns(self.config)  # a wrong objective should not wait for the labels
        probed = self.benchmarks if settings.keeps_best or settings.probe else ()
        return PretrainStage(self.config, self.untrained, self.labels, tuple(probed))

    @cached_property
    def untrained(self) -> UntrainedStage:
        features = None if self.config.pretrain.checkpoint else self.features
        return UntrainedStage(self.config, self.knowledge, features)

    def require_benchmarks(self) -> None:
        if not self.config.benchmarks:
            raise UserError("Evaluation needs annotated videos. Name their annotations under `benchmarks`.")

    def fits(self, *kinds: str) -> list[Fit]:
        """Of these kinds of features: raw, untrained, pretrained. Runs nothing."""
        graph = None if self.config.evaluate.transfer == "none" else self.graph
        models = {"raw": None, "untrained": self.untrained, "pretrained": self.model}
        return [
            fit
            for kind in kinds
            for fit in plan_fits(self.config, self.benchmarks, kind, models[kind], graph)
        ]

    def evaluate(self) -> list[Fit]:
        """The finished fits of the adapter and of its two controls."""
        fits = possible(self.fits(*FEATURES))
        run_fits(self.config, fits)
        return fits

    def final_stages(self) -> list[Stage[Any]]:
        """With their inputs, all that `paprika run` would build."""
        config = self.config
        stages: list[Stage[Any]] = [self.graph, self.order] if config.knowledge.articles else []
        if self.has_corpus:
            stages += [self.labels, self.examples]
        if self.has_corpus or config.pretrain.checkpoint:
            stages += [self.model, *self.benchmarks, *filter(may_be_possible, self.fits(*FEATURES))]
        return stages

    def graph_outputs(self) -> dict[str, Any]:
        graph = self.graph.build()
        return {
            "steps": self.knowledge / "steps.parquet",
            "edges": graph / "edges.parquet",
            "tasks": graph / "tasks.parquet",
        }

    @cached_property
    def label_review(self) -> LabelReview:
        return LabelReview(self.labels, self.annotations)

    def label_outputs(self) -> dict[str, Any]:
        labels = self.labels.build()
        outputs = {"segments": labels.manifest.segments, **self.graph_outputs(), "labels": labels / "shards"}
        return outputs | {"label_accuracy": self.label_review.accuracy if self.annotations else []}

    def statistics(self) -> dict[str, float]:
        features, matches = self.features.build().manifest, self.matches.build().manifest
        counts = {f"graph/{key}": value for key, value in self.graph.build().manifest}
        counts |= {
            "graph/score_scale": matches.score_scale,
            "graph/matches_per_segment": matches.matches_per_segment,
            "corpus/segments": features.segments,
            "corpus/videos": features.videos,
            "corpus/videos_held_out": self.corpus.left_out + features.copies_held_out,
            "corpus/videos_unreadable": len(features.unreadable),
        }
        for benchmark in self.benchmarks:
            counts |= {f"data/{benchmark.key}/{key}": n for key, n in benchmark.build().manifest}
        return counts
