"""The generic plan of an objective: the most typical of its known plans. It never sees the keywords."""

from collections.abc import Sequence

from ray_paprika.planning.agreement import Agreement
from ray_paprika.planning.library import Method


def most_typical(peers: Sequence[Method], gap: float) -> Method:
    """The one with the best aBERT-Score against the rest."""
    if len(peers) == 1:
        return peers[0]

    def typicality(own: Method) -> float:
        others = [peer.vectors for peer in peers if peer is not own]
        return Agreement(own.vectors, others, gap).of(list(range(len(own.steps))))

    return max(peers, key=typicality)
