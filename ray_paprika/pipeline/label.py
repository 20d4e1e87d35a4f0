"""Matches and graph → every label column."""

import functools
from typing import Any

import pyarrow as pa

from ray_paprika.labels.columns import Labeller
from ray_paprika.pipeline.graph import open_graph
from ray_paprika.pipeline.match import matched_nodes
from ray_paprika.readers import shards
from ray_paprika.runtime.parallel import run_pool
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact


def label(config: Config, matches: Artifact, graph: Artifact, spoken: Artifact | None) -> Artifact:
    artifact = Artifact.of(config.output, "labels", matches, graph, spoken, config.labels)

    def make() -> dict[str, Any]:
        rows = matches.manifest["rows"]
        worker = functools.partial(LabelWorker, config, matches, graph, spoken, artifact)
        run_pool(config, "Labelling", worker, lambda: artifact.missing_shards(len(rows)), len(rows), False)
        return {"rows": rows, "segments": sum(rows)}

    return artifact.build(make)


class LabelWorker:
    def __init__(
        self,
        config: Config,
        matches: Artifact,
        graph: Artifact,
        spoken: Artifact | None,
        output: Artifact,
        device: str,
    ) -> None:
        self.matches, self.spoken, self.output = matches, spoken, output
        self.labeller = Labeller(open_graph(graph), config.labels)
        self.background = config.graph.background_score, graph.manifest["nodes"]

    def __call__(self, index: int) -> None:
        table = storage.read_table(
            self.matches.shard(index), ["video_id", "segment", "nodes", "best_score", "steps"]
        )
        labels = self.labeller(matched_nodes(table, *self.background), len(table))
        columns = {"video_id": table["video_id"], "segment": table["segment"]}
        columns |= {name: shards.to_list_column(*column, len(table)) for name, column in labels.items()}
        columns["vsm"] = table["steps"]
        if self.spoken:
            columns["ds"] = storage.read_table(self.spoken.shard(index))["ds"]
        storage.write_table(self.output.shard(index), pa.table(columns), write_statistics=["video_id"])
