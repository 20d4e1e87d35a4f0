"""Preconditions as users take them away. They tie steps, not nodes: what one task needs, another may not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
from scipy import sparse

if TYPE_CHECKING:
    import networkx


@dataclass(frozen=True)
class Preconditions:
    titles: Sequence[str]  # by step id
    headlines: Sequence[str]
    direct: sparse.csr_array  # (steps, steps): the row's step must come first. None follows from others.

    def to_table(self) -> pa.Table:
        before, after = (pa.array(steps, pa.int32()) for steps in self.direct.nonzero())
        titles, headlines = pa.array(self.titles, pa.string()), pa.array(self.headlines, pa.string())
        return pa.table(
            {
                "task": titles.take(before),
                "before_id": before,
                "before": headlines.take(before),
                "after_id": after,
                "after": headlines.take(after),
            }
        )

    def to_networkx(self) -> "networkx.DiGraph":
        import networkx

        graph = networkx.DiGraph()
        for step, (title, headline) in enumerate(zip(self.titles, self.headlines, strict=True)):
            graph.add_node(step, headline=printable(headline), task=printable(title))
        before, after = self.direct.nonzero()
        graph.add_edges_from(zip(before.tolist(), after.tolist(), strict=True))
        return graph


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f]", " ", text)  # GraphML cannot hold control characters
