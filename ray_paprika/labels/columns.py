"""The label columns that follow from a segment's best nodes, by way of small per-node tables."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.graph.ranking import Ranked, best_of_rows, best_per_row, entries
from ray_paprika.settings.schema import Labels

# The row number of each label, ascending, and the labels.
Column = tuple[np.ndarray, np.ndarray]


def best_walks(edges: sparse.csr_array, hops: int, keep: int) -> Iterator[Ranked]:
    """For each hop count, the best ends of walks from each node.

    The best ends at one hop follow exactly from the neighbours' best at the hop before.
    """
    found, nodes = edges.tocsr().tocoo(), edges.shape[0]
    table = best_per_row(found.row, found.col, found.data, nodes, keep)
    yield table
    for _ in range(hops - 1):
        # Scaling keeps long products clear of the rounding that settles ties.
        table = Ranked(table.ids, table.scores / table.scores.max(initial=1e-300))
        table = best_of_rows(table, found.row, found.col, nodes, keep, weights=found.data)
        yield table


class Labeller:
    def __init__(self, graph: ProceduralGraph, settings: Labels) -> None:
        self.graph, self.settings = graph, settings
        self.node_tasks = graph.knowledge.node_tasks
        self.task_nodes = self.node_tasks.T.tocsr()
        keep = max(settings.first_hop, settings.later_hops)
        self.walks: dict[str, Ranked] = {}
        for direction, edges in [("in", graph.edges.T), ("out", graph.edges)]:
            for hop, table in enumerate(best_walks(edges, settings.hops, keep), 1):
                labels = settings.first_hop if hop == 1 else settings.later_hops
                self.walks[f"nrl_{direction}_{hop}"] = table.cut(labels)

    def __call__(self, vnm: Column, count: int) -> dict[str, Column]:
        """Labels for `count` segments. A segment matched to the background node has no others."""
        in_graph = vnm[1] < self.graph.knowledge.nodes
        rows, nodes = vnm[0][in_graph], vnm[1][in_graph]
        shape = (count, self.graph.knowledge.nodes)
        tasks = sparse.csr_array((np.ones(len(rows), bool), (rows, nodes)), shape=shape) @ self.node_tasks
        vtm_corpus = _merge(self.graph.tasks_of_node, (rows, nodes), count)
        return {
            "vnm": vnm,
            "vtm_wikihow": _ascending(tasks),
            "vtm_corpus": vtm_corpus,
            "tcl_wikihow": _ascending(tasks @ self.task_nodes),
            "tcl_corpus": _merge(self.graph.nodes_of_task, vtm_corpus, count),
        } | {name: _merge(table, (rows, nodes), count) for name, table in self.walks.items()}


def _merge(table: Ranked, keys: Column, count: int) -> Column:
    return entries(best_of_rows(table, *keys, count, table.ids.shape[1]).ids)


def _ascending(members: sparse.csr_array) -> Column:
    members.sort_indices()
    found = members.tocoo()
    return found.row, found.col.astype(np.int32)
