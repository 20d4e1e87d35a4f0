"""What a head is given: a video's features, raw or adapted, scaled as the head's training samples were."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ray_paprika.evaluation import transfer
from ray_paprika.evaluation.samples import Samples
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.pretraining.adapter import Adapter, spread_of

Streams = list[np.ndarray]  # a row per segment: its features and, with knowledge transfer, what comes next


class Source(NamedTuple):
    """The folders, inside an output, that turn raw features into a head's streams."""

    model: str | None = None  # holds `adapter`
    transfer: str = "none"
    graph: str | None = None
    knowledge: str | None = None

    def encode(self, output: str, videos: Sequence[np.ndarray], device: str) -> Streams:
        adapter = Adapter.load(f"{output}/{self.model}/adapter").to(device) if self.model else None
        features = np.concatenate([adapter.encode(video) if adapter else video for video in videos])
        if self.transfer == "none":
            return [features]
        graph = ProceduralGraph.load(f"{output}/{self.graph}", Knowledge.load(f"{output}/{self.knowledge}"))
        steps = transfer.predicted_steps(
            graph.knowledge, adapter and adapter.cpu(), f"{output}/{self.model}", videos
        )
        return [features, transfer.next_step_embeddings(graph, self.transfer)[steps]]

    def encode_apart(
        self, output: str, videos: Sequence[np.ndarray], rows: np.ndarray, device: str
    ) -> Streams:
        """These rows, each as a video of its own, so that none tells of another. The rest are zero."""
        raw, rows = np.concatenate(videos), np.unique(rows)
        streams = []
        for encoded in self.encode(output, list(raw[rows, None]), device):
            streams.append(np.zeros_like(raw))
            streams[-1][rows] = encoded
        return streams


class Scaling(NamedTuple):
    """A row per stream."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def standard(cls, streams: Sequence[np.ndarray], samples: Samples) -> Self:
        """To zero mean and unit variance per dimension, by the training samples' segments."""
        training = [stream[samples.training_rows()] for stream in streams]
        return cls(np.stack([rows.mean(0) for rows in training]), np.stack(list(map(spread_of, training))))

    @classmethod
    def unchanged(cls, streams: Sequence[np.ndarray]) -> Self:
        shape = len(streams), streams[0].shape[1]
        return cls(np.zeros(shape, np.float32), np.ones(shape, np.float32))

    def apply(self, streams: Sequence[np.ndarray], samples: Samples) -> tuple[np.ndarray, Samples]:
        """One table of features, and the samples as its rows."""
        scaled = [(stream - self.mean[n]) / self.spread[n] for n, stream in enumerate(streams)]
        if len(scaled) == 1:
            return scaled[0], samples
        return transfer.interleaved(scaled[0], scaled[1], samples)
