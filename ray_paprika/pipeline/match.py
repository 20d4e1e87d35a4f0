"""Features → each segment's best nodes, best steps and high scores; and its decoded step.

A shard's matches hold raw scores from a little below the threshold. So they still serve when added videos
have moved the scale.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ray_paprika.graph.calibration import calibrate, sample_rows
from ray_paprika.graph.chance import measure_match, require_match
from ray_paprika.graph.matching import Matcher, Scores
from ray_paprika.graph.ranking import NONE, entries
from ray_paprika.hardware import cpu_has_bf16
from ray_paprika.labels import hindsight
from ray_paprika.pipeline.decode import Hints, decode, find_hints, marked_idle
from ray_paprika.pipeline.features import FeaturesStage, Part
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.tasks import TasksStage
from ray_paprika.readers import shards
from ray_paprika.runtime.capacity import MOST_PER_CARD, Load
from ray_paprika.runtime.streaming import stream
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.pool import Pool
from ray_paprika.store.stage import Stage

# Below either, the product is too small to repay importing PyTorch.
BF16_FROM = 1 << 20  # steps times width
BF16_FROM_SEGMENTS = 10_000
HOST_SECONDS, PRODUCT_SECONDS = 1e-5, 8e-12  # a core's time per segment; the second per step and width
CARD_BLOCKS = 4  # a card scores so many times `resources.block_segments` at once


class Matched(NamedTuple):
    """Where one part's matches are, and how to read them."""

    part: Part
    matches: str
    decoded: str | None
    scale: float

    def read(self, *columns: str) -> pa.Table:
        """With `segment`, `nodes` and the scaled `best_score`."""
        table = self.part.select(
            storage.read_table(self.matches, ["segment", "nodes", "best_score", *columns])
        )
        scaled = table["best_score"].to_numpy() * np.float32(self.scale)
        return table.drop_columns("best_score").append_column("best_score", pa.array(scaled))

    def read_decoded(self) -> pa.Table | None:
        return storage.read_table(self.decoded) if self.decoded else None

    def scores_over(self, table: pa.Table, threshold: float) -> Scores:
        """From the columns `high_steps` and `high_scores`."""
        rows, steps = shards.from_list_column(table["high_steps"])
        raw = shards.from_list_column(table["high_scores"])[1]
        over = raw > threshold / self.scale
        return Scores(rows[over], steps[over], raw[over] * np.float32(self.scale))


class MatchManifest(BaseModel):
    score_scale: float
    matches_per_segment: float
    pairs_per_segment: float
    matches: list[str]  # a key for each part of the features
    decoded: list[str]


class Job(NamedTuple):
    shard: Matched
    floor: float | None  # None where the matches are stored
    hints: Hints | None  # None where there is nothing to decode


@dataclass(frozen=True, eq=False)
class MatchStage(Stage[MatchManifest]):
    name = "match"
    version = 1
    reads_through = True

    features: FeaturesStage
    knowledge: KnowledgeStage
    tasks: TasksStage | None  # given where the labels are decoded

    def settings(self) -> dict[str, Any]:
        graph, labels = self.config.graph, self.config.labels
        return {
            "graph.match_threshold": graph.match_threshold,
            "graph.matches_per_segment": graph.matches_per_segment,
            "labels.nodes": labels.nodes,
            "labels.steps": labels.steps,
            "labels.source": labels.source,
            "decoder": hindsight.VERSION if self.tasks else None,
        }

    def work(self) -> MatchManifest:
        knowledge, parts, graph = self.knowledge.load(), self.features.parts(), self.config.graph
        encoders = [self.knowledge.manifest.encoder, min(self.features.manifest.encoders, default=None)]
        quality = measure_match((video.features for video in self.features.videos()), knowledge.embeddings)
        require_match(quality, trusts_embeddings(self.config, encoders))
        sample = sample_rows(video.features for video in self.features.videos())
        calibration = calibrate(sample, knowledge.embeddings, graph)
        stored = self._stored_down_to(graph.match_threshold / calibration.score_scale)
        hints = find_hints(knowledge, self.tasks, parts) if self.tasks else []
        manifest = MatchManifest(
            **calibration._asdict(),
            matches=[stored.get(part.key, f"{part.key}_{calibration.floor!r}") for part in parts],
            decoded=[hint.key(part) for hint, part in zip(hints, parts, strict=False)],
        )
        decoded, jobs = self._pool("decoded").whole(manifest.decoded), []
        for number, shard in enumerate(self._shards(manifest, parts)):
            floor = None if shard.part.key in stored else calibration.floor
            to_decode = hints[number] if hints and manifest.decoded[number] not in decoded else None
            if floor is not None or to_decode:
                jobs.append(Job(shard, floor, to_decode))
        segments = sum(int(job.shard.part.lengths.sum()) for job in jobs)
        worker = functools.partial(_Worker, self.knowledge, segments)
        load = matching_load(segments, knowledge.embeddings)
        stream(self.config, "Matching", jobs, _read_features, worker, load)
        return manifest

    def pooled(self) -> list[str]:
        return [path for s in self.shards() for path in (s.part.path, s.matches, s.decoded) if path]

    def shards(self) -> list[Matched]:
        return self._shards(self.manifest, self.features.parts())

    def _shards(self, manifest: MatchManifest, parts: list[Part]) -> list[Matched]:
        matches = map(self._pool("matches").path, manifest.matches)
        decoded = map(self._pool("decoded").path, manifest.decoded)
        return [Matched(*row, manifest.score_scale) for row in itertools.zip_longest(parts, matches, decoded)]

    def _pool(self, kind: str) -> Pool:
        labels, decoder = self.config.labels, hindsight.VERSION if kind == "decoded" else None
        recipe = self.version, self.knowledge, labels.nodes, labels.steps, decoder
        return Pool.of(self.config.output, self.name, kind, recipe)

    def _stored_down_to(self, cut: float) -> dict[str, str]:
        """By feature shard, the key of matches that hold all scores over the cut. It is `<shard>_<floor>`."""
        pool = self._pool("matches")
        deep_enough = [key for key in pool.keys() if float(key.partition("_")[2]) <= cut]  # noqa: SIM118
        return {key.partition("_")[0]: key for key in sorted(pool.whole(deep_enough))}


def trusts_embeddings(config: Config, encoders: list[str | None]) -> bool:
    """`encoders` are those recorded for the steps and the features; a mixture has been refused by now."""
    return config.knowledge.trust_embeddings or all(encoders)


def matching_load(segments: int, embeddings: np.ndarray) -> Load:
    """A card takes over the product. Ranking, decoding and writing stay on each actor's core."""
    seconds = HOST_SECONDS + embeddings.size * PRODUCT_SECONDS
    return Load(segments * seconds, seconds / HOST_SECONDS, MOST_PER_CARD)


def matcher_for(
    config: Config, embeddings: np.ndarray, node_of_step: np.ndarray, device: str, segments: int
) -> Matcher:
    worth_it = embeddings.size >= BF16_FROM and segments >= BF16_FROM_SEGMENTS
    bf16 = worth_it and config.resources.bf16_matching and device == "cpu" and cpu_has_bf16()
    block = config.resources.block_segments * (1 if device == "cpu" else CARD_BLOCKS)
    return Matcher(embeddings, node_of_step, block, device, bf16)


def _read_features(job: Job) -> pa.Table:
    return storage.read_table(job.shard.part.path, ["segment", "features"])


class _Worker:
    def __init__(self, knowledge: KnowledgeStage, segments: int, device: str) -> None:
        self.segments = segments
        self.config, self.knowledge, self.device = knowledge.config, knowledge.load(), device

    @functools.cached_property
    def matcher(self) -> Matcher:
        steps = self.knowledge
        return matcher_for(self.config, steps.embeddings, steps.node_of_step, self.device, self.segments)

    @functools.cached_property
    def decoder(self) -> hindsight.Hindsight:
        return hindsight.Hindsight(self.knowledge)

    def __call__(self, job: Job, block: pa.Table) -> None:
        shard = job.shard
        if job.floor is None:
            matches = storage.read_table(shard.matches, ["steps"])
        else:
            matches = self._match(block, job.floor)
            storage.write_table(shard.matches, matches, use_dictionary=["segment"])
        if job.hints and shard.decoded:
            table = shard.part.select(block.append_column("steps", matches["steps"]))
            storage.write_table(shard.decoded, decode(self.decoder, table, shard.part.lengths, job.hints))

    def _match(self, block: pa.Table, floor: float) -> pa.Table:
        labels, count = self.config.labels, len(block)
        features = shards.from_vector_column(block["features"])
        found = self.matcher.match(features, labels.nodes, labels.steps, floor)
        high = found.over_threshold
        columns = {
            "segment": block["segment"],
            "nodes": shards.to_list_column(*entries(found.nodes.ids), count),
            "best_score": found.nodes.scores[:, 0].astype(np.float32),
            "steps": shards.to_list_column(*entries(found.steps.ids), count),
            "high_steps": shards.to_list_column(high.rows, high.steps.astype(np.int32), count),
            "high_scores": shards.to_list_column(high.rows, high.values, count),
        }
        return pa.table(columns)


def segment_nodes(
    matches: pa.Table, decoded: pa.Table | None, node_of_step: np.ndarray, background_score: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The `vnm` column: the background if idle or weak; else the decoded node; else the best ones."""
    rows, nodes = shards.from_list_column(matches["nodes"])
    only_node = np.full(len(matches), NONE, np.int32)
    if decoded is not None:
        steps = decoded["step"].to_numpy()
        only_node[steps != NONE] = node_of_step[steps[steps != NONE]]
        only_node[marked_idle(decoded)] = node_of_step.max() + 1
    if background_score is not None:
        only_node[matches["best_score"].to_numpy() <= background_score] = node_of_step.max() + 1
    replaced = only_node[rows] != NONE
    kept = ~replaced | (np.diff(rows, prepend=NONE) > 0)
    return rows[kept], np.where(replaced, only_node[rows], nodes)[kept]
