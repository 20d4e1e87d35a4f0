"""The articles' steps, their nodes and their vectors: all that is known before any video."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from ray_paprika.store import storage


@dataclass(frozen=True)
class Knowledge:
    headlines: list[str]  # by step id, as are all fields
    titles: list[str]
    article_of_step: np.ndarray
    node_of_step: np.ndarray
    embeddings: np.ndarray  # in the videos' space

    @property
    def nodes(self) -> int:
        return int(self.node_of_step.max()) + 1

    @functools.cached_property
    def task_names(self) -> list[str]:
        return sorted(set(self.titles))

    @functools.cached_property
    def first_step_of_node(self) -> np.ndarray:
        return np.unique(self.node_of_step, return_index=True)[1]

    @functools.cached_property
    def article_bounds(self) -> np.ndarray:
        """Article `a` has the steps from `bounds[a]` up to `bounds[a + 1]`."""
        return np.append(np.flatnonzero(np.diff(self.article_of_step, prepend=-1)), len(self.headlines))

    @functools.cached_property
    def steps_with_a_next(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.article_of_step) == 0)

    @functools.cached_property
    def task_of_step(self) -> np.ndarray:
        task_id = {name: index for index, name in enumerate(self.task_names)}
        return np.array([task_id[title] for title in self.titles])

    @functools.cached_property
    def node_tasks(self) -> sparse.csr_array:
        """(nodes, tasks): whether an article of that title holds a step of the node."""
        return sparse.csr_array((np.ones(len(self.titles), bool), (self.node_of_step, self.task_of_step)))

    def save(self, folder: str) -> None:
        steps = {
            "step_id": np.arange(len(self.headlines), dtype=np.int32),
            "node_id": self.node_of_step,
            "task": self.titles,
            "headline": self.headlines,
            "article": self.article_of_step,
        }
        storage.write_table(f"{folder}/steps.parquet", pa.table(steps))
        storage.write_arrays(f"{folder}/embeddings.safetensors", {"steps": self.embeddings})

    @classmethod
    def load(cls, folder: str) -> Self:
        steps = storage.read_table(f"{folder}/steps.parquet")
        return cls(
            steps["headline"].to_pylist(),
            steps["task"].to_pylist(),
            steps["article"].to_numpy(),
            steps["node_id"].to_numpy(),
            storage.read_arrays(f"{folder}/embeddings.safetensors")["steps"],
        )
