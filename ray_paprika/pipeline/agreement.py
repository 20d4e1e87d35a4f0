"""Whether the benchmarks agree with their videos and with each other. A run and `check` both ask."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ray_paprika.errors import UserError, listing
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.pipeline.sources import benchmark_source
from ray_paprika.readers import copies, shards
from ray_paprika.readers.annotations import Annotations, require_same_clock
from ray_paprika.settings.schema import Config
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage

COLUMNS = ("video_id", "seconds", "signature")  # of the features' index


class AgreementManifest(BaseModel):
    benchmarks: list[str]


@dataclass(frozen=True, eq=False)
class AgreementStage(Stage[AgreementManifest]):
    """It stores nothing; that it finished shows that the benchmarks passed."""

    name = "agreement"
    version = 1

    annotations: dict[str, Annotations]
    features: tuple[FeaturesStage, ...]  # in the same order

    def settings(self) -> dict[str, Any]:
        videos = [
            {video: [notes.split, notes.steps] for video, notes in annotations.videos.items()}
            for annotations in self.annotations.values()
        ]
        trusted = [benchmark.trust_times for benchmark in self.config.benchmarks.values()]
        return {"annotations and their splits": fingerprint(videos), "trust_times": trusted}

    def work(self) -> AgreementManifest:
        videos = {
            name: stage.table(*COLUMNS) for name, stage in zip(self.annotations, self.features, strict=True)
        }
        require_agreement(self.config, self.annotations, videos)
        return AgreementManifest(benchmarks=list(videos))


def require_agreement(
    config: Config, annotations: Mapping[str, Annotations], videos: Mapping[str, pa.Table]
) -> None:
    """`videos` has each benchmark's table of `COLUMNS`."""
    for name, notes in annotations.items():
        source = benchmark_source(config, name)
        require_same_clock(notes, shards.lengths_of(videos[name]), config.benchmarks[name], source)
    for name, other in itertools.permutations(annotations, 2):
        notes = annotations[name]
        used = _encoded(videos[name], notes.videos.keys() - notes.in_split("test"))
        tested = _encoded(videos[other], annotations[other].in_split("test"))
        if not len(used) or not len(tested):
            continue
        signatures = (shards.from_vector_column(table["signature"]) for table in (used, tested))
        if copied := used.filter(copies.are_copies(*signatures))["video_id"].to_pylist():
            raise UserError(
                f"Benchmark {name} trains or validates on copies of the test videos of {other}:"
                f"{listing(sorted(copied))}\nGive each video one id in both, or remove these from {name}."
            )


def _encoded(videos: pa.Table, ids: set[str]) -> pa.Table:
    """Under `check`, video files have no signature yet."""
    wanted = pc.is_in(videos["video_id"], pa.array(list(ids), pa.string()))
    return videos.filter(pc.and_(wanted, videos["signature"].is_valid()))
