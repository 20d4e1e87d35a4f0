"""Where a recording passes from one task to another."""

from typing import NamedTuple

import numpy as np

from ray_paprika.timelines.choosing import FEWEST_SEGMENTS, Choice, Chooser
from ray_paprika.timelines.evidence import centred

# To cut a recording in two, each side's article must lead the other's there, and the fit must hardly fall.
LEAST_LEAD, MOST_LOSS = 6.0, 0.3


class Part(NamedTuple):
    rows: slice
    choice: Choice


def parts_of(chooser: Chooser, features: np.ndarray, whole: bool, min_fit: float) -> list[Part]:
    """The recording's tasks in their order. Only the last one may be unfinished."""

    def part(start: int, stop: int) -> Part:
        return Part(slice(start, stop), chooser.choose(features[start:stop], whole or stop < len(features)))

    def split(uncut: Part) -> list[Part]:
        start, stop = uncut.rows.start, uncut.rows.stop
        if stop - start < 2 * FEWEST_SEGMENTS or len(chooser.sizes) == 1:
            return [uncut]
        may_go_on = not whole and stop == len(features)
        best, least_fit = None, (uncut.choice.fit or 0) - (0 if may_go_on else MOST_LOSS)
        for cut in _likely_cuts(chooser, features[uncut.rows]):
            first, second = part(start, start + cut), part(start + cut, stop)
            lead = min(first.choice.lead_over(second.choice), second.choice.lead_over(first.choice))
            fits = np.array([first.choice.fit, second.choice.fit])
            if lead >= LEAST_LEAD and fits.min() >= min_fit and fits.mean() > least_fit:
                best, least_fit = (first, second), fits.mean()
        return split(best[0]) + split(best[1]) if best else [uncut]

    return split(part(0, len(features)))


def _likely_cuts(chooser: Chooser, features: np.ndarray) -> list[int]:
    """Where the setting changes most, and where two articles explain the two sides best."""
    count = len(features)
    cuts = np.arange(FEWEST_SEGMENTS, count - FEWEST_SEGMENTS + 1)
    drift = np.cumsum(centred(features), 0)[cuts - 1]
    by_setting = (drift**2).sum(1) / (cuts * (count - cuts))

    so_far = np.cumsum(chooser.explained(features), 0)
    both_sides = so_far.max(1) + (so_far[-1] - so_far).max(1)
    by_articles = both_sides[cuts * len(so_far) // count - 1]
    return sorted({int(cuts[by_setting.argmax()]), int(cuts[by_articles.argmax()])})
