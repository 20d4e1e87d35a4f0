"""The corpus's best moments for a step or a phrase. Shards are read one by one; only the best stay."""

import difflib
import functools
import heapq
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ray_paprika import console
from ray_paprika.errors import UserError, listing
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.labels.names import plain_name
from ray_paprika.pipeline.features import Part
from ray_paprika.pipeline.knowledge import local_device
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.readers.shards import from_vector_column
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.store import storage
from ray_paprika.timelines.moments import Moment, best_peaks, best_runs

Hit = dict[str, Any]  # video_id, start, end, segment, score
MOST_HITS = 1000
MOST_TASKS = 256
RAY_FROM_BYTES = 1 << 32  # of features


class Shard(NamedTuple):
    part: Part
    labels: str | None


def search_corpus(pipeline: Pipeline, text: str, count: int) -> dict[str, Any]:
    if not text.strip():
        raise UserError("Give a step's name or a phrase to search for.")
    if not 1 <= count <= MOST_HITS:
        raise UserError(f"Ask for 1 to {MOST_HITS:,} hits, not {count:,}.")
    knowledge = pipeline.knowledge.build().load()
    steps = steps_named(knowledge, text)
    if not steps:
        hits = by_scores(pipeline, _phrase_vector(pipeline, knowledge, text), count)
        return {"step": None, "found_by": "scores", "hits": hits}

    step, vector = knowledge.headlines[steps[0]], knowledge.embeddings[steps].mean(0)
    if hits := by_labels(pipeline, knowledge.node_of_step[steps], vector, count):
        return {"step": step, "found_by": "labels", "hits": hits}
    console.warn(f"no segment is labelled {step!r}. These moments only look most like it.")
    return {"step": step, "found_by": "scores", "hits": by_scores(pipeline, vector, count)}


def steps_named(knowledge: Knowledge, text: str) -> list[int]:
    exact = [step for step, headline in enumerate(knowledge.headlines) if headline == text]
    name = plain_name(text)
    alike = [step for step, headline in enumerate(knowledge.headlines) if plain_name(headline) == name]
    return list(dict.fromkeys(exact + alike))


def by_labels(pipeline: Pipeline, nodes: np.ndarray, vector: np.ndarray, count: int) -> list[Hit]:
    labels = pipeline.labels.build()
    shards = [Shard(part, labels.shard(number)) for number, part in enumerate(labels.features.parts())]
    return _best_of_all(pipeline, functools.partial(_labelled, nodes, vector, count), shards, count)


def by_scores(pipeline: Pipeline, vector: np.ndarray, count: int) -> list[Hit]:
    shards = [Shard(part, None) for part in pipeline.features.build().parts()]
    return _best_of_all(pipeline, functools.partial(_alike, vector, count), shards, count)


def _phrase_vector(pipeline: Pipeline, knowledge: Knowledge, text: str) -> np.ndarray:
    encoder = pipeline.knowledge.manifest.encoder
    if not encoder:
        nearest = difflib.get_close_matches(text, set(knowledge.headlines), 3, 0)
        raise UserError(
            f"{text!r} is not the name of a step. The nearest are:{listing(nearest)}\n"
            "To search for any phrase, set encoder.name to the encoder that made the features."
        )
    from ray_paprika.encoders.video_encoders import load_encoder

    vector = load_encoder(encoder, local_device(pipeline.config)).encode_text([text])[0]
    if len(vector) != knowledge.embeddings.shape[1]:
        raise UserError(
            f"{encoder} gives vectors of width {len(vector)}, but the features have width "
            f"{knowledge.embeddings.shape[1]}. Set encoder.name to the encoder that made them."
        )
    return np.asarray(vector, np.float32)


def _best_of_all(
    pipeline: Pipeline, search: Callable[[Shard], list[Hit]], shards: Sequence[Shard], count: int
) -> list[Hit]:
    manifest = pipeline.features.manifest
    found: Iterable[list[Hit]] = map(search, shards)
    if 4 * manifest.width * manifest.segments >= RAY_FROM_BYTES:
        # A task takes several shards, so that what comes back does not grow with the corpus.
        groups = [shards[start::MOST_TASKS] for start in range(min(MOST_TASKS, len(shards)))]
        found = run_tasks(pipeline.config, "Searching", lambda some: _best(map(search, some), count), groups)
    return _best(found, count)


def _best(found: Iterable[list[Hit]], count: int) -> list[Hit]:
    hits = itertools.chain.from_iterable(found)
    return heapq.nsmallest(count, hits, lambda hit: (-hit["score"], hit["video_id"], hit["segment"]))


def _labelled(nodes: np.ndarray, vector: np.ndarray, count: int, shard: Shard) -> list[Hit]:
    best_node = pc.list_element(storage.read_table(str(shard.labels), ["vnm"])["vnm"], 0).to_numpy()
    chosen = np.isin(best_node, nodes)
    if not chosen.any():
        return []
    labels = storage.read_table(str(shard.labels))
    scores = _scores(shard.part, vector)
    if "chance" in labels.column_names:
        scores -= (1 - labels["chance"].to_numpy()) * np.abs(scores)
    return _hits(shard.part, best_runs(chosen, scores, shard.part.lengths, count))


def _alike(vector: np.ndarray, count: int, shard: Shard) -> list[Hit]:
    return _hits(shard.part, best_peaks(_scores(shard.part, vector), shard.part.lengths, count))


def _scores(part: Part, vector: np.ndarray) -> np.ndarray:
    return from_vector_column(part.read(["segment", "features"])["features"]) @ vector


def _hits(part: Part, moments: list[Moment]) -> list[Hit]:
    places = part.read(["video_id", "segment", "start", "end"])
    return [
        {
            "video_id": places["video_id"][moment.peak].as_py(),
            "start": places["start"][moment.first].as_py(),
            "end": places["end"][moment.last].as_py(),
            "segment": places["segment"][moment.peak].as_py(),
            "score": moment.score,
        }
        for moment in moments
    ]
