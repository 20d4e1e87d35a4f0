"""How steps look in annotated videos: for each, a direction that tells it from the rest of a video."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ray_paprika.readers.arrays import unit_rows
from ray_paprika.store import storage
from ray_paprika.timelines.evidence import centred

RIDGE = 3  # in mean variances
MOST_TRUST, HALF_TRUST_SEGMENTS = 0.5, 2


@dataclass(frozen=True)
class Examples:
    steps: np.ndarray  # ids, ascending
    vectors: np.ndarray  # a vector's length is its share beside the step's own embedding

    @classmethod
    def learn(cls, videos: Iterable[tuple[np.ndarray, np.ndarray]], width: int) -> Self:
        """Ridge regression, from each video's features and the step id of each segment, negative for none."""
        covariance = np.zeros((width, width))
        sums: dict[int, np.ndarray] = {}
        counts: dict[int, int] = {}
        for features, known in videos:
            looks = unit_rows(centred(features))
            covariance += looks.T @ looks
            for step in np.unique(known[known >= 0]).tolist():
                sums[step] = sums.get(step, 0) + looks[known == step].sum(0)
                counts[step] = counts.get(step, 0) + int((known == step).sum())

        steps = sorted(sums)
        ridge = RIDGE * max(np.trace(covariance), 1) / width * np.eye(width)
        totals = np.reshape([sums[step] for step in steps], (-1, width))
        directions = unit_rows(np.linalg.solve(covariance + ridge, totals.T).T)
        segments = np.array([counts[step] for step in steps])
        trust = MOST_TRUST * segments / (segments + HALF_TRUST_SEGMENTS)
        return cls(np.array(steps, np.int64), (directions * trust[:, None]).astype(np.float32))

    def of(self, steps: range) -> np.ndarray | None:
        """(steps, width), with zeros for a step without examples; None if none has any."""
        first, last = np.searchsorted(self.steps, [steps.start, steps.stop])
        if first == last:
            return None
        vectors = np.zeros((len(steps), self.vectors.shape[1]), np.float32)
        vectors[self.steps[first:last] - steps.start] = self.vectors[first:last]
        return vectors

    def save(self, folder: str) -> None:
        storage.write_arrays(f"{folder}/examples.safetensors", {"steps": self.steps, "vectors": self.vectors})

    @classmethod
    def load(cls, folder: str) -> Self:
        return cls(**storage.read_arrays(f"{folder}/examples.safetensors"))
