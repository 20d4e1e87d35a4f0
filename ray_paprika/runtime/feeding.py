"""Ray Data reads each training worker's batches ahead of it, in order."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import ray.train

from ray_paprika.runtime import session
from ray_paprika.runtime.streaming import data_library

NAME = "batches"
MOST_BLOCKS = 1024
BLOCK_BYTES = 16 << 20
Arrays = dict[str, np.ndarray]


class Feed(NamedTuple):
    """Worker `rank` of `workers` gets the batches of `read(item, rank, workers)` for each item, in order."""

    items: Sequence[Any]
    read: Callable[[Any, int, int], Iterable[Arrays]]
    bytes_ahead: float
    readers: int  # per worker

    def datasets(self) -> dict[str, Any]:
        count = len(self.items)
        blocks = min(count, MOST_BLOCKS)
        return {NAME: data_library().from_items(list(range(count)), override_num_blocks=blocks)}


def own_batches() -> Iterator[Arrays]:
    """Inside a worker: its part of the feed, as read-only views of Ray's shared memory."""
    shard = ray.train.get_dataset_shard(NAME)
    for block in shard.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=4):
        for parts in block["batch"]:
            layout, *buffers = (part.as_buffer() for part in parts.values)
            yield pickle.loads(layout, buffers=buffers)


class EachReadsItsOwn(ray.train.DataConfig):
    """Ray's own split deals blocks out by chance and drops rows."""

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.feed = feed

    def configure(self, datasets: Any, world_size: int, *_: Any, **__: Any) -> list[dict[str, Any]]:
        return [{NAME: self._shard(datasets[NAME], rank, world_size)} for rank in range(world_size)]

    def _shard(self, numbers: Any, rank: int, workers: int) -> Any:
        data = data_library()
        batches = numbers.map_batches(
            _read_batches,
            fn_args=(self.feed, rank, workers),
            batch_size=None,
            batch_format="pyarrow",
            compute=data.TaskPoolStrategy(size=self.feed.readers),
            num_cpus=0,  # the workers may hold every core
        )
        ahead = data.ExecutionResources.for_limits(object_store_memory=self.feed.bytes_ahead / workers)
        batches.context.execution_options = data.ExecutionOptions(resource_limits=ahead, preserve_order=True)
        batches.context.target_max_block_size = BLOCK_BYTES
        # A split moves Ray Data's scheduler to an actor; in the worker it would starve the loop of the GIL.
        return batches.streaming_split(1)[0]


def _read_batches(block: pa.Table, feed: Feed, rank: int, workers: int) -> Iterator[pa.Table]:
    session.enter_worker()
    for number in block["item"].to_pylist():
        for batch in feed.read(feed.items[number], rank, workers):
            buffers: list[pickle.PickleBuffer] = []
            layout = pickle.dumps(batch, 5, buffer_callback=buffers.append)
            parts = [layout, *(buffer.raw() for buffer in buffers)]
            yield pa.table({"batch": pa.array([parts], pa.list_(pa.binary()))})
