"""How well a graph of preconditions explains some recordings, for many graphs at a time.

Whoever performs a task picks each step among those that wait for nothing, and now and then one that should
wait. Most do so rarely and some often. A missing precondition therefore costs too: it leaves more steps to
pick from, which makes the recorded picks less likely.

The constants were chosen on every other recipe of CaptainCook4D, by name; see docs/order.md.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

# The weight of a step among the picks, where one that waits for nothing has 1.
JUST_FREED = 1.3
TOO_EARLY = np.array([0.003, 0.12])  # in a careful recording, and in a careless one
SHARES = np.array([0.7, 0.3])  # of these two kinds

# Procedures are mostly strands that join and end in one step. These are log odds against other shapes.
FORK = 2.0  # each further step that needs the same one
CROSSING = 3.0  # a precondition that leads from a fork straight into a join
LOOSE_END = 4.0  # a step that nothing needs
WIDE_JOIN = 0.5  # in favour, times the log of the number of orders of a join's strands


def log_prior(direct: np.ndarray) -> np.ndarray:
    """For (graphs, steps, steps) direct preconditions."""
    needed_by, needs = direct.sum(2), direct.sum(1)
    forks = np.maximum(needed_by - 1, 0).sum(1)
    crossings = (direct & (needed_by > 1)[:, :, None] & (needs > 1)[:, None]).sum((1, 2))
    loose_ends = (needed_by == 0).sum(1)
    return (
        WIDE_JOIN * gammaln(needs + 1).sum(1) - FORK * forks - CROSSING * crossings - LOOSE_END * loose_ends
    )


class Likelihood:
    def __init__(self, recordings: Sequence[Sequence[int]], steps: int) -> None:
        """A recording lists the steps that were performed, each once, in time order."""
        lengths = np.array([len(recording) for recording in recordings])
        # By recording and turn. Recordings that miss steps are padded with a step that is not there.
        self.step = np.full((len(recordings), steps), steps)
        for row, recording in zip(self.step, recordings, strict=True):
            row[: len(recording)] = recording
        self.turns = np.arange(steps, dtype=np.int8)
        self.left = np.maximum(lengths[:, None] - self.turns, 0)
        self.incomplete = lengths < steps
        self.cell = self.step[:, :, None] * (steps + 1) + self.step[:, None]

    def __call__(self, direct: np.ndarray, closed: np.ndarray) -> np.ndarray:
        """The log chance of all recordings under each graph."""
        freed = self._turns_freed(direct, closed)
        in_time = (freed <= self.turns) & (self.left > 0)
        newly_free = self._count_by_turn(freed, in_time)
        free = newly_free.cumsum(2) - in_time.cumsum(2) + in_time
        newly_free[:, :, 0] = 0
        weight = np.where((freed == self.turns) & (self.turns > 0), JUST_FREED, 1)

        too_early = TOO_EARLY[:, None, None, None]
        picked = np.where(in_time, weight, too_early)
        offered = free + (JUST_FREED - 1) * newly_free + too_early * (self.left - free)
        chances = np.divide(picked, offered, out=np.ones_like(picked), where=self.left > 0).prod(3)
        return np.log(np.tensordot(SHARES, chances, 1)).sum(1)

    def _turns_freed(self, direct: np.ndarray, closed: np.ndarray) -> np.ndarray:
        """(graphs, recordings, turns): from which turn on that turn's step waited for nothing.

        Only direct preconditions count, so one step done too early is one mistake, not one for each that
        follows it. A skipped step hands its preconditions on to the steps that need it.
        """
        waits = _padded(direct)[:, self.cell]
        if self.incomplete.any():
            performed = _padded(closed)[:, self.cell[self.incomplete]]
            paths = performed.astype(np.float32)
            waits[:, self.incomplete] = performed & (paths @ paths == 0)
        return (waits * (self.turns + 1)[:, None]).max(2)

    @staticmethod
    def _count_by_turn(turns: np.ndarray, counted: np.ndarray) -> np.ndarray:
        first_cells = np.arange(0, turns.size, turns.shape[2]).reshape(*turns.shape[:2], 1)
        return np.bincount((first_cells + turns)[counted], minlength=turns.size).reshape(turns.shape)


def _padded(graphs: np.ndarray) -> np.ndarray:
    """Each graph flat, with one more step that is tied to none."""
    count, steps, _ = graphs.shape
    padded = np.zeros((count, steps + 1, steps + 1), bool)
    padded[:, :steps, :steps] = graphs
    return padded.reshape(count, -1)
