"""The procedural knowledge graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.preconditions import Preconditions, printable
from ray_paprika.graph.ranking import Ranked
from ray_paprika.store import storage

if TYPE_CHECKING:
    import networkx


def build_edges(
    knowledge: Knowledge, sources: np.ndarray, targets: np.ndarray, totals: np.ndarray
) -> sparse.csr_array:
    """(nodes, nodes) confidences, from the articles and the strong transitions between steps in video."""
    written = knowledge.steps_with_a_next
    seen = np.log(totals) / np.log(totals.max()) if len(totals) else totals
    confidence = np.append(np.ones(len(written)), seen)
    source = knowledge.node_of_step[np.append(written, sources).astype(np.intp)].astype(np.int64)
    target = knowledge.node_of_step[np.append(written + 1, targets).astype(np.intp)]
    by_confidence = np.argsort(-confidence)
    kept = by_confidence[np.unique((source * knowledge.nodes + target)[by_confidence], return_index=True)[1]]
    return sparse.csr_array((confidence[kept], (source[kept], target[kept])), shape=(knowledge.nodes,) * 2)


@dataclass(frozen=True)
class ProceduralGraph:
    knowledge: Knowledge
    edges: sparse.csr_array
    corpus_tasks: list[str]
    tasks_of_node: Ranked  # the corpus tasks in whose videos a node is matched most
    nodes_of_task: Ranked
    preconditions: Preconditions | None = None  # `load_graph` adds them; labels do not depend on them

    def to_networkx(self) -> "networkx.DiGraph":
        import networkx

        graph, knowledge = networkx.DiGraph(), self.knowledge
        sizes = np.bincount(knowledge.node_of_step).tolist()
        for node, step in enumerate(knowledge.first_step_of_node):
            headline, task = printable(knowledge.headlines[step]), printable(knowledge.titles[step])
            graph.add_node(node, headline=headline, task=task, steps=sizes[node])
        edges = self.edges.tocoo()
        triples = zip(edges.row.tolist(), edges.col.tolist(), edges.data.tolist(), strict=True)
        graph.add_weighted_edges_from(triples, weight="confidence")
        return graph

    def statistics(self) -> dict[str, Any]:
        sizes = np.bincount(self.knowledge.node_of_step)
        return {
            "steps": len(self.knowledge.headlines),
            "nodes": self.knowledge.nodes,
            "largest_node": int(sizes.max()),
            "edges": int(self.edges.nnz),
            "edges_from_video_only": int((self.edges.data < 1).sum()),
            "wikihow_tasks": len(self.knowledge.task_names),
            "corpus_tasks": len(self.corpus_tasks),
        }

    def save(self, folder: str) -> None:
        edges = self.edges.tocoo()
        columns = {"source": edges.row, "target": edges.col, "confidence": edges.data}
        storage.write_table(f"{folder}/edges.parquet", pa.table(columns))
        tasks = [
            {"source": source, "task_id": index, "name": name}
            for source, names in [("wikihow", self.knowledge.task_names), ("corpus", self.corpus_tasks)]
            for index, name in enumerate(names)
        ]
        storage.write_table(f"{folder}/tasks.parquet", pa.Table.from_pylist(tasks))
        rankings = {
            f"{name}.{side}": array
            for name in ("tasks_of_node", "nodes_of_task")
            for side, array in getattr(self, name)._asdict().items()
        }
        storage.write_arrays(f"{folder}/occurrences.safetensors", rankings)

    @classmethod
    def load(cls, folder: str, knowledge: Knowledge) -> Self:
        source, target, confidence = (c.to_numpy() for c in storage.read_table(f"{folder}/edges.parquet"))
        tasks = storage.read_table(f"{folder}/tasks.parquet").to_pylist()
        arrays = storage.read_arrays(f"{folder}/occurrences.safetensors")
        return cls(
            knowledge,
            sparse.csr_array((confidence, (source, target)), shape=(knowledge.nodes,) * 2),
            [task["name"] for task in tasks if task["source"] == "corpus"],
            Ranked(arrays["tasks_of_node.ids"], arrays["tasks_of_node.scores"]),
            Ranked(arrays["nodes_of_task.ids"], arrays["nodes_of_task.scores"]),
        )
