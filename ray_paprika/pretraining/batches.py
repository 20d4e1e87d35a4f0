"""Shuffled batches that are the same on one, two, four or eight workers.

An epoch lays the shards end to end in random order, each shuffled inside, and cuts that line into lanes.
Every batch takes its next few rows from each lane. A worker reads only the lanes that it owns.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import torch

from ray_paprika.labels.objectives import Objective
from ray_paprika.readers import shards
from ray_paprika.store import storage

LANES = 8
Item = TypeVar("Item")
# Applies a loader to requests, in order. Ray Data can stand in for the built-in `map`.
Feed = Callable[[Callable[[Any], pa.Table], Iterable[Any]], Iterator[pa.Table]]


class Shard(NamedTuple):
    rows: int
    inputs: str
    labels: str


class Piece(NamedTuple):
    """A run of rows from one epoch's shuffle of a shard."""

    shard: Shard
    shuffle: tuple[int, int, int]  # seed, epoch, shard number
    start: int
    stop: int


class Batch(NamedTuple):
    rows: torch.Tensor
    positives: list[torch.Tensor]  # per objective, flat indices into its (rows, classes) logits
    global_rows: int


def load_shard(columns: Sequence[str], shard: Shard) -> pa.Table:
    inputs = storage.read_table(shard.inputs, ["features"])
    return storage.read_table(shard.labels, list(columns)).append_column("features", inputs["features"])


def cut(table: pa.Table, piece: Piece) -> pa.Table:
    return table.take(np.random.default_rng(piece.shuffle).permutation(len(table))[piece.start : piece.stop])


def load_piece(columns: Sequence[str], piece: Piece) -> pa.Table:
    return cut(load_shard(columns, piece.shard), piece)


@dataclass(frozen=True)
class BatchPlan:
    shards: Sequence[Shard]
    objectives: Sequence[Objective]
    width: int
    batch_size: int
    seed: int
    rank: int = 0
    workers: int = 1

    @functools.cached_property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def steps(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    def batches(self, epochs: range, feed: Feed, in_memory: bool) -> Iterator[Batch]:
        columns = [objective.column for objective in self.objectives]
        pieces = (piece for epoch in epochs for piece in self._pieces(epoch))
        if in_memory:
            held = dict(
                zip(self.shards, feed(functools.partial(load_shard, columns), self.shards), strict=True)
            )
            tables: Iterator[pa.Table] = (cut(held[piece.shard], piece) for piece in pieces)
        else:
            tables = feed(functools.partial(load_piece, columns), pieces)
        unread: dict[int, pa.Table] = {}
        for step in (step for _ in epochs for step in range(self.steps)):
            size = min(self.batch_size, self.rows - step * self.batch_size)
            parts = []
            for lane, wanted in list(enumerate(self._shares(size).tolist()))[self.rank :: self.workers]:
                while wanted:
                    table = unread.get(lane) or next(tables)
                    parts.append(table.slice(0, wanted))
                    unread[lane] = table.slice(len(parts[-1]))
                    wanted -= len(parts[-1])
            yield self._tensors(parts, size)

    def _shares(self, rows: int) -> np.ndarray:
        lanes = math.ceil(LANES / self.workers) * self.workers
        return (rows + np.arange(lanes)[::-1]) // lanes

    def _pieces(self, epoch: int) -> list[Piece]:
        """This worker's pieces, in the order in which its batches will need them."""
        order = np.random.default_rng((self.seed, epoch)).permutation(len(self.shards)).tolist()
        edges = np.cumsum([0, *(self.shards[index].rows for index in order)]).tolist()
        full, rest = divmod(self.rows, self.batch_size)
        shares = self._shares(self.batch_size)
        lane_edges = np.cumsum([0, *(shares * full + self._shares(rest))]).tolist()
        needed = []
        for lane in range(self.rank, len(shares), self.workers):
            for place, index in enumerate(order):
                start, stop = max(lane_edges[lane], edges[place]), min(lane_edges[lane + 1], edges[place + 1])
                if start < stop:
                    rows = start - edges[place], stop - edges[place]
                    piece = Piece(self.shards[index], (self.seed, epoch, index), *rows)
                    needed.append(((start - lane_edges[lane]) // shares[lane], start, piece))
        return [piece for _, _, piece in sorted(needed)]

    def _tensors(self, parts: list[pa.Table], global_rows: int) -> Batch:
        if not parts:  # a last batch can have fewer rows than there are workers
            nothing = [torch.empty(0, dtype=torch.int64) for _ in self.objectives]
            return Batch(torch.empty(0, self.width), nothing, global_rows)
        table = pa.concat_tables(parts)
        positives = []
        for objective in self.objectives:
            rows, labels = shards.from_list_column(table[objective.column])
            positives.append(torch.from_numpy(rows * objective.classes + labels))
        return Batch(
            torch.from_numpy(shards.from_vector_column(table["features"]).copy()), positives, global_rows
        )


def prefetched(items: Iterator[Item], depth: int = 8) -> Iterator[Item]:
    """Makes the next items in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        waiting = [thread.submit(next, items, None) for _ in range(depth)]
        while (item := waiting.pop(0).result()) is not None:
            waiting.append(thread.submit(next, items, None))
            yield item
