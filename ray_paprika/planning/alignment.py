"""aBERT-Score: the best order-keeping alignment of two plans' steps.

`similarity[i, j]` is the cosine of reference step i and predicted step j.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

REPEAT = 0.8  # steps with a greater cosine say the same
Encoder = Callable[[Sequence[str]], np.ndarray]
Link = tuple[int | None, int | None]  # a reference step and a predicted step; None is a gap


class StepSimilarity:
    """Cosines between the steps of any two of the given plans. Each distinct step is embedded once."""

    def __init__(self, plans: Iterable[Sequence[str]], encoder: Encoder) -> None:
        distinct = dict.fromkeys(step for steps in plans for step in steps)
        self.row_of = {step: row for row, step in enumerate(distinct)}
        self.vectors = encoder(list(distinct))

    def __call__(self, reference: Sequence[str], predicted: Sequence[str]) -> np.ndarray:
        left, right = ([self.row_of[step] for step in steps] for steps in (reference, predicted))
        return self.vectors[left] @ self.vectors[right].T


def prefix_scores(similarity: np.ndarray, gap: float) -> list[list[float]]:
    """Entry [i][j] is the best score of the first i reference steps against the first j predicted."""
    table = [[-gap * j for j in range(similarity.shape[1] + 1)]]
    # Plain floats: at a plan's size, NumPy calls cost more than they save.
    for cosines in similarity.tolist():
        above = table[-1]
        row = [above[0] - gap]
        for j, cosine in enumerate(cosines):
            row.append(max(above[j] + cosine, above[j + 1] - gap, row[j] - gap))
        table.append(row)
    return table


def align(similarity: np.ndarray, gap: float) -> list[Link]:
    """One best alignment, in order."""
    table = prefix_scores(similarity, gap)
    i, j = similarity.shape
    links: list[Link] = []
    while i or j:
        if i and j and table[i][j] == table[i - 1][j - 1] + float(similarity[i - 1, j - 1]):
            i, j = i - 1, j - 1
            links.append((i, j))
        elif i and (not j or table[i][j] == table[i - 1][j] - gap):
            i -= 1
            links.append((i, None))
        else:
            j -= 1
            links.append((None, j))
    return links[::-1]


def abert(similarity: np.ndarray, gap: float) -> float:
    """The paper's score, by which a perfect plan of L steps gets L / (L + 1)."""
    references, predictions = similarity.shape
    return prefix_scores(similarity, gap)[-1][-1] / math.sqrt((references + 1) * (predictions + 1))
