"""Features → each segment's best nodes, best steps and scores over the threshold."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from ray_paprika.graph.calibration import calibrate, sample_rows
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.matching import Matcher
from ray_paprika.graph.ranking import NONE, entries
from ray_paprika.hardware import cpu_has_bf16
from ray_paprika.pipeline.ingest import shard_paths
from ray_paprika.readers import shards
from ray_paprika.runtime.parallel import run_pool, run_tasks
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

BF16_FROM = 1 << 20  # steps times width; below it, the product is too small a part to repay importing PyTorch


def match(config: Config, knowledge: Artifact, features: Artifact) -> Artifact:
    graph, labels = config.graph, config.labels
    recipe = graph.match_threshold, graph.matches_per_segment, labels.nodes, labels.steps
    artifact = Artifact.of(config.output, "match", knowledge, features, recipe)

    def make() -> dict[str, Any]:
        work = functools.partial(_calibrate, config, knowledge)
        [calibration] = run_tasks(config, "Sampling scores", work, [shard_paths(features)])
        count = len(features.manifest["rows"])
        worker = functools.partial(
            MatchWorker, config, knowledge, features, artifact, calibration["score_scale"]
        )
        run_pool(config, "Matching", worker, lambda: artifact.missing_shards(count), count)
        return {"rows": features.manifest["rows"], **calibration}

    return artifact.build(make)


def _calibrate(config: Config, knowledge: Artifact, paths: list[str]) -> dict[str, float]:
    sample = sample_rows(video.features for path in paths for video in shards.read_videos(path))
    return calibrate(sample, Knowledge.load(knowledge.folder).embeddings, config.graph)._asdict()


def matcher_for(config: Config, embeddings: np.ndarray, node_of_step: np.ndarray, device: str) -> Matcher:
    worth_it = config.resources.bf16_matching and device == "cpu" and embeddings.size >= BF16_FROM
    return Matcher(
        embeddings, node_of_step, config.resources.block_segments, device, worth_it and cpu_has_bf16()
    )


class MatchWorker:
    def __init__(
        self,
        config: Config,
        knowledge: Artifact,
        features: Artifact,
        output: Artifact,
        scale: float,
        device: str,
    ) -> None:
        self.config, self.features, self.output = config, features, output
        steps = Knowledge.load(knowledge.folder)
        embeddings = steps.embeddings * np.float32(scale)
        self.matcher = matcher_for(config, embeddings, steps.node_of_step, device)

    def __call__(self, index: int) -> None:
        table = storage.read_table(self.features.shard(index), ["video_id", "segment", "features"])
        labels, count = self.config.labels, len(table)
        features = shards.from_vector_column(table["features"])
        found = self.matcher.match(features, labels.nodes, labels.steps, self.config.graph.match_threshold)
        over = found.over_threshold
        matches = {
            "video_id": table["video_id"],
            "segment": table["segment"],
            "nodes": shards.to_list_column(*entries(found.nodes.ids), count),
            "best_score": found.nodes.scores[:, 0].astype(np.float32),
            "steps": shards.to_list_column(*entries(found.steps.ids), count),
            "over_steps": shards.to_list_column(over.rows, over.steps.astype(np.int32), count),
            "over_scores": shards.to_list_column(over.rows, over.values, count),
        }
        storage.write_table(
            self.output.shard(index), pa.table(matches), use_dictionary=["video_id", "segment"]
        )


def matched_nodes(
    matches: pa.Table, background_score: float | None, background: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `vnm` column. A segment with no node over `background_score` gets only the node `background`."""
    rows, nodes = shards.from_list_column(matches["nodes"])
    if background_score is None:
        return rows, nodes
    unmatched = (matches["best_score"].to_numpy() <= background_score)[rows]
    first = np.diff(rows, prepend=NONE) > 0
    kept = first | ~unmatched
    return rows[kept], np.where(unmatched, np.int32(background), nodes)[kept]
