"""Knowledge transfer: after each segment, the text embedding of what should come next."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import safetensors.torch
import torch
from scipy import sparse
from torch import nn

from ray_paprika.evaluation.samples import Samples
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.matching import Matcher
from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.adapters.beliefs import BeliefAdapter
from ray_paprika.pretraining.answer_heads import AnswerHeads, mlp, step_head
from ray_paprika.store import storage

STEP_HEAD = "step_head.safetensors"


def save_step_head(heads: nn.Module, folder: str) -> None:
    if found := step_head(heads):
        number, head = found
        column = cast(AnswerHeads, heads).targets[number].column
        storage.write_bytes(
            f"{folder}/{STEP_HEAD}", safetensors.torch.save(head.state_dict(prefix=f"{column}."))
        )


@torch.no_grad()
def predicted_steps(
    knowledge: Knowledge, adapter: Adapter | None, folder: str, videos: Iterable[np.ndarray]
) -> np.ndarray:
    """Each segment's step: by the adapter's belief, by the answer head in `folder`, or by the best match."""
    if isinstance(adapter, BeliefAdapter) and adapter.knows(knowledge):
        return np.concatenate([adapter.likeliest_steps(torch.tensor(video)).numpy() for video in videos])
    if not (adapter and storage.exists(f"{folder}/{STEP_HEAD}")):
        matcher = Matcher(knowledge.embeddings, knowledge.node_of_step)
        return matcher.match(np.concatenate(list(videos)), 1, 1).steps.ids[:, 0]
    saved = safetensors.torch.load(storage.read_bytes(f"{folder}/{STEP_HEAD}"))
    weights = {key.partition(".")[2]: value for key, value in saved.items()}
    head = mlp([adapter.width, *(len(weights[f"{2 * layer}.bias"]) for layer in range(len(weights) // 2))])
    head.load_state_dict(weights)
    by_node = next(iter(saved)).startswith("vnm.")
    steps = knowledge.first_step_of_node if by_node else np.arange(len(knowledge.headlines))
    adapted = (adapter.for_heads(torch.tensor(video), torch.arange(len(video))) for video in videos)
    return steps[torch.cat([head(rows)[:, : len(steps)].argmax(1) for rows in adapted]).numpy()]


def next_step_embeddings(graph: ProceduralGraph, source: str) -> np.ndarray:
    """For each step, the embedding of its successor in the `articles` or the `graph`; zero at an end."""
    knowledge = graph.knowledge
    if source == "articles":
        following = np.zeros_like(knowledge.embeddings)
        following[knowledge.steps_with_a_next] = knowledge.embeddings[knowledge.steps_with_a_next + 1]
        return following
    steps = np.arange(len(knowledge.headlines))
    members = sparse.csr_array((np.ones(len(steps)), (knowledge.node_of_step, steps)))
    of_node = _mean(members, knowledge.embeddings)
    return _mean((graph.edges > 0).astype(float), of_node)[knowledge.node_of_step].astype(np.float32)


def interleaved(features: np.ndarray, texts: np.ndarray, samples: Samples) -> tuple[np.ndarray, Samples]:
    rows = np.stack([samples.rows, samples.rows + len(features)], 1).ravel()
    return np.concatenate([features, texts]), samples._replace(rows=rows, bounds=2 * samples.bounds)


def _mean(members: sparse.csr_array, vectors: np.ndarray) -> np.ndarray:
    return members @ vectors / np.maximum(members.sum(1), 1)[:, None]
