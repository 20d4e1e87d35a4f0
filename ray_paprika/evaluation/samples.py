"""The samples of a downstream task: which segments go in, and which class comes out."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ray_paprika.readers.annotations import SPLITS


class Samples(NamedTuple):
    rows: np.ndarray  # the input segments of all samples, as rows of the benchmark's features
    bounds: np.ndarray  # sample i has rows[bounds[i]:bounds[i + 1]]
    target: np.ndarray  # a class per sample, or a row of classes where the answer is a sequence
    split: np.ndarray  # index into SPLITS

    @classmethod
    def of(cls, rows: Sequence[np.ndarray], targets: Sequence[object], splits: Sequence[int]) -> Self:
        return cls(
            rows=np.concatenate([np.empty(0, np.int64), *rows]),
            bounds=np.cumsum([0, *map(len, rows)]),
            target=np.array(targets, np.int64),
            split=np.array(splits, np.int64),
        )

    def in_split(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.split == SPLITS.index(name))

    def rows_of(self, sample: int) -> np.ndarray:
        return self.rows[self.bounds[sample] : self.bounds[sample + 1]]

    def training_rows(self) -> np.ndarray:
        is_training = np.repeat(self.split == SPLITS.index("train"), np.diff(self.bounds))
        return np.unique(self.rows[is_training])

    def means(self, features: np.ndarray) -> np.ndarray:
        lengths = np.diff(self.bounds)
        weights = np.repeat(1 / lengths, lengths).astype(np.float32)
        return sparse.csr_array((weights, self.rows, self.bounds), (len(lengths), len(features))) @ features
