"""The batches of a whole training, as a function of the seed. The state to resume from is one integer.

An epoch takes the shards in random order, a few at a time: a round. Each worker reads its own stretch of a
round's videos, shuffles them, and cuts them into its share of each of the round's batches. A batch holds
whole videos, laid end to end; a long video counts as several, and with a `window` of 1 so does every one.
"""

import functools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ray_paprika.labels.objectives import Target
from ray_paprika.readers import shards
from ray_paprika.store import storage

if TYPE_CHECKING:
    import torch

ROUND_SHARDS = 6
WINDOW = 256  # segments; 41 minutes
ASIDE_ONE_IN, ASIDE_UNTIL = 6, 0.5  # videos; a share of the updates
Arrays = dict[str, np.ndarray]  # a batch on its way to the trainer
Arrange = Callable[[Arrays, np.random.Generator], Arrays]


class Shard(NamedTuple):
    rows: int
    features: str  # may hold more videos than the labels
    labels: str


class Round(NamedTuple):
    epoch: int
    shards: tuple[int, ...]
    first_update: int
    updates: int


class Batch:
    """A batch's arrays as tensors, by name."""

    def __init__(self, tensors: dict[str, "torch.Tensor"]) -> None:
        self.tensors = tensors
        self.features = tensors["features"]
        self.positions = tensors["positions"]  # in the window, from 0
        self.present = tensors["present"]  # 1 for a segment, 0 for padding

    def __getitem__(self, name: str) -> "torch.Tensor":
        return self.tensors[name]

    def labels(self, target: int) -> tuple["torch.Tensor", "torch.Tensor"]:
        """The row of each label, and the labels."""
        return self[f"rows/{target}"], self[f"labels/{target}"]


@dataclass(frozen=True)
class BatchPlan:
    shards: Sequence[Shard]
    targets: Sequence[Target]
    batch_size: int  # segments, over all workers
    window: int
    epochs: float
    seed: int
    arrange: Arrange | None = None

    @functools.cached_property
    def rounds(self) -> list[Round]:
        rounds, update = [], 0
        for epoch in range(math.ceil(self.epochs)):
            order = np.random.default_rng((self.seed, epoch)).permutation(len(self.shards))
            of_epoch = []
            for group in np.array_split(order, math.ceil(len(order) / ROUND_SHARDS)):
                rows = sum(self.shards[index].rows for index in group.tolist())
                of_epoch.append((tuple(group.tolist()), math.ceil(rows / self.batch_size)))
            end = update + math.ceil(min(1, self.epochs - epoch) * sum(count for _, count in of_epoch))
            for numbers, count in of_epoch:
                if update < end:
                    rounds.append(Round(epoch, numbers, update, min(count, end - update)))
                    update += rounds[-1].updates
        return rounds

    @functools.cached_property
    def updates(self) -> int:
        return sum(one.updates for one in self.rounds)

    @property
    def epoch_ends(self) -> set[int]:
        return set({one.epoch: one.first_update + one.updates for one in self.rounds}.values())

    def rounds_after(self, done: int) -> list[Round]:
        return [one for one in self.rounds if one.first_update + one.updates > done]

    def batches(self, done: int = 0, rank: int = 0, workers: int = 1) -> Iterator[Arrays]:
        for one in self.rounds_after(done):
            yield from self.batches_of(done, one, rank, workers)

    def batches_of(self, done: int, one: Round, rank: int, workers: int) -> Iterator[Arrays]:
        """One worker's batches of a round, but for those of the first `done` updates."""
        segments = self._stretch(one, rank, workers)
        starts = np.flatnonzero(segments["segment"] % self.window == 0)
        lengths = np.diff(starts, append=len(segments["segment"]))
        order = np.random.default_rng((self.seed, one.first_update, rank)).permutation(len(starts))
        starts, lengths = starts[order], lengths[order]
        rows = sum(self.shards[index].rows for index in one.shards)
        share = self.batch_size * lengths.sum() / rows
        # A window goes to the batch that its middle falls into.
        middles = np.cumsum(lengths) - lengths / 2
        for number in range(max(0, done - one.first_update), one.updates):
            first, last = np.searchsorted(middles, [number * share, (number + 1) * share]).tolist()
            first = min(first, len(starts) - 1)
            chosen = slice(first, max(last, first + 1))  # every worker needs something to do
            batch = self._batch(segments, starts[chosen], lengths[chosen])
            update = one.first_update + number
            # For a while the same few videos are set aside, on which heads may judge what they learnt.
            batch["aside"] &= update < ASIDE_UNTIL * self.updates
            random = np.random.default_rng((self.seed, update, rank, 1))
            yield self.arrange(batch, random) if self.arrange else batch

    def _stretch(self, one: Round, rank: int, workers: int) -> Arrays:
        """The windows that start in a worker's part of a round, or else the one that covers that part."""
        chosen = [self.shards[index] for index in one.shards]
        edges = np.cumsum([0, *(shard.rows for shard in chosen)])
        first, last = edges[-1] * rank // workers, math.ceil(edges[-1] * (rank + 1) / workers)
        needed = np.flatnonzero((edges[:-1] < last) & (edges[1:] > first))
        table = pa.concat_tables(_read(chosen[index]) for index in needed)
        starts = np.flatnonzero(table["segment"].to_numpy() % self.window == 0)
        begin, end = np.searchsorted(starts, np.array([first, last]) - edges[needed[0]])
        bounds = np.append(starts, len(table))
        wanted = slice(bounds[min(begin, end - 1)], bounds[end])
        # Labels are computed on whole videos.
        arrays = {"segment": table["segment"].to_numpy()[wanted], "steps": _steps(table)[wanted]}
        arrays["aside"] = _is_aside(table)[wanted]
        arrays["features"] = shards.from_vector_column(table["features"])[wanted]
        for number, target in enumerate(self.targets):
            rows, arrays[f"labels/{number}"] = target.labels(table)
            arrays[f"bounds/{number}"] = np.searchsorted(rows, np.arange(wanted.start, wanted.stop + 1))
        return arrays

    def _batch(self, segments: Arrays, starts: np.ndarray, lengths: np.ndarray) -> Arrays:
        rows = ranges(starts, lengths)
        batch = {"features": segments["features"][rows], "steps": segments["steps"][rows].astype(np.int64)}
        batch["aside"] = segments["aside"][rows]
        batch["positions"] = rows - np.repeat(starts, lengths)
        batch["present"] = np.ones(len(rows), np.float32)
        for number in range(len(self.targets)):
            bounds = segments[f"bounds/{number}"]
            counts = bounds[rows + 1] - bounds[rows]
            batch[f"rows/{number}"] = np.repeat(np.arange(len(rows)), counts)
            labels = segments[f"labels/{number}"][ranges(bounds[rows], counts)]
            batch[f"labels/{number}"] = labels.astype(np.int64)
            batch[f"given/{number}"] = np.ones(len(labels), np.float32)
        return batch


def on_device(arrays: Arrays, device: Any) -> dict[str, "torch.Tensor"]:
    import torch

    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


def _read(shard: Shard) -> pa.Table:
    labels = storage.read_table(shard.labels)
    features = storage.read_table(shard.features, ["video_id", "features"])
    if len(features) != len(labels):
        features = features.filter(pc.is_in(features["video_id"], pc.unique(labels["video_id"])))
    return labels.append_column("features", features["features"])


def _steps(table: pa.Table) -> np.ndarray:
    """Each segment's decoded step, else its best match."""
    best = pc.list_element(table["vsm"], 0).to_numpy()
    if "step" not in table.column_names:
        return best
    decoded = table["step"].to_numpy()
    return np.where(decoded < 0, best, decoded)


def _is_aside(table: pa.Table) -> np.ndarray:
    is_first = table["segment"].to_numpy() == 0
    hashes = np.array([zlib.crc32(name.encode()) for name in table["video_id"].filter(is_first).to_pylist()])
    return (hashes % ASIDE_ONE_IN == 0)[np.cumsum(is_first) - 1]


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of several ranges, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
