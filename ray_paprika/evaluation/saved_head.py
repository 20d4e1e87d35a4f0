"""A trained downstream head, ready for a new video."""

import os
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ray_paprika.errors import UserError
from ray_paprika.evaluation.contract import Head
from ray_paprika.evaluation.features import Scaling, Source, Streams
from ray_paprika.evaluation.samples import Samples
from ray_paprika.evaluation.scoring import LISTED_CLASSES, ranked
from ray_paprika.evaluation.tasks import task_named
from ray_paprika.readers.features import segment_features
from ray_paprika.settings.base import resolve_path
from ray_paprika.store import storage

DESCRIPTION, SCALING = "head.json", "scaling.safetensors"


@dataclass(frozen=True)
class DownstreamHead:
    """It stays in its output folder, since it uses the adapter that is stored there."""

    output: str
    task: str
    classes: list[str]
    raw_width: int
    source: Source
    scaling: Scaling
    model: Head

    def predict(
        self, features: np.ndarray, segments: Sequence[int] | slice = slice(None), count: int = LISTED_CLASSES
    ) -> dict[str, Any]:
        """The `best` classes for some segments of one whole video of raw features, and their `scores`."""
        try:
            video = segment_features(np.asarray(features), self.raw_width)
        except ValueError as error:
            raise UserError(f"Cannot use these features: {error}.") from None
        try:
            rows = np.arange(len(video))[segments if isinstance(segments, slice) else list(segments)]
        except IndexError:
            rows = np.arange(0)
        if not len(rows):
            raise UserError(f"Choose some of the video's {len(video)} segments, numbered from 0.")
        if task_named(self.task).segments_apart:
            streams = self.source.encode_apart(self.output, [video], rows, "cpu")
        else:
            streams = self.source.encode(self.output, [video], "cpu")
        [scores] = self.scores(streams, Samples.of([rows], [0], [0]), np.array([0]))
        best, best_scores = ranked(scores, count)
        return {"best": np.array(self.classes, object)[best].tolist(), "scores": best_scores.tolist()}

    def scores(self, streams: Streams, samples: Samples, chosen: np.ndarray) -> np.ndarray:
        return self.model.scores(*self.scaling.apply(streams, samples), chosen)

    def save(self, folder: str) -> None:
        self.model.save(folder)
        storage.write_arrays(f"{folder}/{SCALING}", self.scaling._asdict())
        description = {"task": self.task, "classes": self.classes, "raw_width": self.raw_width}
        storage.write_json(f"{folder}/{DESCRIPTION}", description | {"source": self.source._asdict()})

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "cpu") -> Self:
        """From a `folder` of a result's `heads`."""
        folder = resolve_path(path)
        description = storage.read_json(f"{folder}/{DESCRIPTION}")
        return cls(
            output=folder.rsplit("/", 2)[0],
            source=Source(**description.pop("source")),
            scaling=Scaling(**storage.read_arrays(f"{folder}/{SCALING}")),
            model=head_class(description["task"]).load(folder, device),
            **description,
        )


def head_class(task: str) -> type[Head]:
    return pkgutil.resolve_name(task_named(task).model)
