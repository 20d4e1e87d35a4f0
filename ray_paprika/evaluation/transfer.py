"""Knowledge transfer: after each segment, the text embedding of what should come next."""

import numpy as np
import safetensors.torch
import torch
from scipy import sparse

from ray_paprika.evaluation.samples import Samples
from ray_paprika.graph.matching import Matcher
from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.heads import mlp
from ray_paprika.store import storage

BLOCK = 1024


def best_matches(graph: ProceduralGraph, raw: np.ndarray) -> np.ndarray:
    """The predicted step of each segment where no answer head was trained."""
    knowledge = graph.knowledge
    return Matcher(knowledge.embeddings, knowledge.node_of_step).match(raw, 1, 1).steps.ids[:, 0]


@torch.no_grad()
def head_predictions(graph: ProceduralGraph, adapter: Adapter, path: str, encoded: np.ndarray) -> np.ndarray:
    """The step that the saved answer head predicts for each segment; for a node, its first step."""
    saved = safetensors.torch.load(storage.read_bytes(path))
    weights = {key.partition(".")[2]: value for key, value in saved.items()}
    head = mlp([adapter.width, *(len(weights[f"{2 * layer}.bias"]) for layer in range(len(weights) // 2))])
    head.load_state_dict(weights)
    by_node = next(iter(saved)).startswith("vnm.")
    steps = graph.knowledge.first_step_of_node if by_node else np.arange(len(graph.knowledge.headlines))
    blocks = adapter.standardize(torch.tensor(encoded)).split(BLOCK)
    return steps[torch.cat([head(block)[:, : len(steps)].argmax(1) for block in blocks]).numpy()]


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
