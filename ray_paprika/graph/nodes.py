"""Merging steps that say the same thing into nodes."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ray_paprika import limits
from ray_paprika.errors import UserError, listing
from ray_paprika.readers.arrays import unit_rows

BLOCK_SCORES = 1 << 24
OTHER_LINKAGE_STEPS = 30_000  # scikit-learn holds all pairwise distances


def merge_steps(vectors: np.ndarray, distance: float, linkage: str = "single") -> np.ndarray:
    """The node of each step. Nodes are numbered in the order of their first step."""
    if linkage == "single" or len(vectors) < 2 or distance == 0:
        clusters = _single_linkage(unit_rows(vectors), distance)
    else:
        from sklearn.cluster import AgglomerativeClustering

        limits.refuse_above(OTHER_LINKAGE_STEPS, len(vectors), "steps", "The graph", "Use single linkage.")
        method = AgglomerativeClustering(None, metric="cosine", linkage=linkage, distance_threshold=distance)
        clusters = method.fit_predict(vectors)
    return _in_order_of_first_step(clusters)


def merge_readable_steps(
    vectors: np.ndarray, headlines: list[str], unreadable: np.ndarray, distance: float, linkage: str
) -> np.ndarray:
    """As `merge_steps`, but a step that the text model cannot read joins only steps in the same words."""
    if not unreadable.any() or distance == 0:
        return merge_steps(vectors, distance, linkage)
    clusters = np.zeros(len(headlines), np.int64)
    if not unreadable.all():
        clusters[~unreadable] = merge_steps(vectors[~unreadable], distance, linkage)
    cluster_of = {_wording(headlines[step]): clusters[step] for step in np.flatnonzero(~unreadable)}
    for step in np.flatnonzero(unreadable):
        clusters[step] = cluster_of.setdefault(_wording(headlines[step]), len(headlines) + step)
    return _in_order_of_first_step(clusters)


def _wording(headline: str) -> str:
    return " ".join(headline.casefold().strip(" .!。").split())


def _in_order_of_first_step(clusters: np.ndarray) -> np.ndarray:
    _, first_steps, cluster_of_step = np.unique(clusters, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_steps))[cluster_of_step].astype(np.int32)


def _single_linkage(unit: np.ndarray, distance: float) -> np.ndarray:
    """Connected components of the close pairs, joined block by block so that pairs never pile up."""
    count = len(unit)
    clusters = np.arange(count)
    rows = max(1, BLOCK_SCORES // count)
    for start in range(0, count if distance else 0, rows):
        close = unit[start : start + rows] @ unit[start:].T > 1 - distance
        first, second = np.divmod(np.flatnonzero(close), count - start)
        ends = clusters[first + start], clusters[second + start]
        links = sparse.coo_array((np.ones(len(first), bool), ends), shape=(count, count))
        clusters = connected_components(links, directed=False)[1][clusters]
    return clusters


def refuse_swollen_nodes(node_of_step: np.ndarray, headlines: list[str], limit: int | None) -> None:
    """Embeddings that do not separate sentences chain unlike steps into one node."""
    wordings = [_wording(headline) for headline in headlines]
    distinct = sorted(set(zip(node_of_step.tolist(), wordings, strict=True)))
    sizes = np.bincount([node for node, _ in distinct])
    limit = limit or min(max(30, len(distinct) // 50), max(5, len(distinct) // 2))
    if sizes.max() > limit:
        members = [wording for node, wording in distinct if node == sizes.argmax()]
        raise UserError(
            f"One node swallows {len(members):,} differently worded steps (the limit is {limit}):"
            f"{listing(members[:: max(1, len(members) // 5)][:5])}\n"
            "Give sentence embeddings (MPNet) as knowledge.dedup_embeddings, or lower graph.merge_distance. "
            "If these really are one step, raise graph.max_node_steps."
        )
