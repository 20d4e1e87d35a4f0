"""The adapter's untrained parts, fitted to the corpus, and its input for every segment."""

import functools
import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.readers import shards
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.schema import Config
from ray_paprika.store.artifacts import Artifact

SAMPLE_VIDEOS = 64


def prepare_inputs(
    config: Config, knowledge: Artifact, features: FeaturesStage
) -> tuple[Artifact, list[str]]:
    """The stage, whose `start` folder holds the adapter; and the shards that the adapter trains on."""
    kind, paths = config.pretrain.adapter, features.parts()
    artifact = Artifact.of(config.output, "adapter_inputs", knowledge, features, [p.key for p in paths], kind)

    def make() -> dict[str, Any]:
        run_tasks(
            config,
            "Fitting the adapter's start",
            functools.partial(_fit, kind, knowledge, artifact),
            [features],
        )
        work = functools.partial(_summarize_shard, kind, features, artifact)
        run_tasks(config, "Summarizing earlier segments", work, artifact.missing_shards(len(paths)), True)
        return {"width": features.manifest.width}

    artifact.build(make)
    return artifact, [artifact.shard(index) for index in range(len(paths))]


def _fit(kind: str, knowledge: Artifact, artifact: Artifact, features: FeaturesStage) -> None:
    from ray_paprika.pretraining.adapter import Adapter

    videos = (video.features for video in features.videos())
    sample = list(itertools.islice(videos, SAMPLE_VIDEOS))
    Adapter.fitted(kind, Knowledge.load(knowledge.folder), sample).save(artifact / "start")


def _summarize_shard(kind: str, features: FeaturesStage, artifact: Artifact, index: int, device: str) -> None:
    from ray_paprika.pretraining.adapter import Adapter

    adapter = Adapter.load(artifact / "start").to(device)
    encode = adapter.encode if kind == "context" else np.asarray
    rows = [encode(video.features) for video in features.parts()[index].videos()]
    column = shards.to_vector_column(np.concatenate([np.empty((0, adapter.width), np.float32), *rows]))
    shards.write_vectors(artifact.shard(index), pa.table({"features": column}))
