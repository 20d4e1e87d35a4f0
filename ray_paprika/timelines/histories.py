"""Decoding that remembers what is done, so that each step is expected once and after its preconditions.

A history is a set of done steps and a state. There are too many to keep, so at each segment the likely ones
stay and the others are thinned out evenly, the survivors taking over the weight of the rest. Equal histories
merge. Nothing is random.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from ray_paprika.timelines.moves import Moves, smooth
from ray_paprika.timelines.weights import Recall

WORK = 12_000_000  # segments x steps x kept moves
FEWEST_KEPT, MOST_KEPT = 200, 4000


class Histories(NamedTuple):
    chances: np.ndarray
    states: np.ndarray
    done: np.ndarray  # (histories, steps)
    passed: np.ndarray  # (histories, steps): a done step needed it
    hashes: np.ndarray  # of `done`

    @classmethod
    def at_start(cls, steps: int) -> Self:
        nothing = np.zeros((1, steps), bool)
        return cls(np.ones(1), np.array([steps]), nothing, nothing, np.zeros(1, np.int64))


class Links(NamedTuple):
    """The kept moves from one segment's histories to the next one's."""

    sources: np.ndarray
    targets: np.ndarray
    shares: np.ndarray  # of the target's chance
    states: np.ndarray


class Outlook(NamedTuple):
    """What the rest of the video promises. It only guides the choice of the moves to keep."""

    of_states: np.ndarray
    of_done: np.ndarray  # for each step: a done one cannot earn its first time later


def decode(
    moves: Moves, recall: Recall, preconditions: np.ndarray, most_kept: int = MOST_KEPT
) -> tuple[np.ndarray, Histories]:
    """The (segments, states) chances, and the histories at the video's end."""
    segments, states = moves.likelihood.shape
    kept = int(np.clip(WORK / (segments * moves.steps), FEWEST_KEPT, most_kept))
    histories, all_links = Histories.at_start(moves.steps), []
    for segment, outlook in enumerate(_outlooks(moves, recall)):
        weights = weights_of_moves(histories, moves, recall, segment, is_first=segment == 0)
        histories, links = advance(histories, weights, preconditions, kept, outlook)
        all_links.append(links)

    skipped = moves.steps - histories.done.sum(1)
    crowding = gammaln(skipped + 1) - gammaln(skipped.min() + 1)
    at_end = histories.chances * np.exp(recall.many_skipped * crowding)
    later = at_end / at_end.sum()
    histories = histories._replace(chances=later)

    chances = np.empty((segments, states))
    for segment in reversed(range(segments)):
        links = all_links[segment]
        flows = later[links.targets] * links.shares
        chances[segment] = np.bincount(links.states, flows, states)
        later = np.bincount(links.sources, flows, len(all_links[segment - 1].targets))
    return chances, histories


def weights_of_moves(
    histories: Histories, moves: Moves, recall: Recall, segment: int, is_first: bool
) -> np.ndarray:
    """(histories, states): the weight of being in each state at this segment."""
    likelihood = moves.likelihood[segment]
    if is_first:
        weights = moves.start[None] * likelihood
    else:
        weights = moves.matrix[histories.states] * (moves.rates[segment] * likelihood)
        weights[np.arange(len(weights)), histories.states] = likelihood[histories.states]
    first_time = math.exp(recall.first_time) * np.where(histories.passed, math.exp(recall.late), 1)
    weights[:, : moves.steps] *= np.where(histories.done, 1, first_time)
    return weights * histories.chances[:, None]


def advance(
    histories: Histories,
    weights: np.ndarray,
    preconditions: np.ndarray,
    kept: int,
    outlook: Outlook | None = None,
) -> tuple[Histories, Links]:
    """The histories one segment later, after at most `kept` of the moves that `weights` describes."""
    steps = len(preconditions)
    promise = weights
    if outlook:
        log_promise = histories.done @ np.log(outlook.of_done)
        promise = weights * outlook.of_states * np.exp(log_promise - log_promise.max())[:, None]
        promise[:, :steps] *= np.where(histories.done, 1, outlook.of_done)
    # Ordered by state, so that thinning evenly keeps each state's share.
    chosen, survival = _thinned(promise.T.ravel(), kept)
    states, sources = np.divmod(chosen, len(weights))
    flows = weights[sources, states] / survival

    is_new = (states < steps) & ~histories.done[sources, states % steps]
    of_steps, of_states = _hash_codes(steps)
    hashes = histories.hashes[sources] ^ (of_steps[states] * is_new)
    _, firsts, targets = np.unique(hashes ^ of_states[states], return_index=True, return_inverse=True)
    totals = np.bincount(targets, flows)
    links = Links(
        sources.astype(np.int32), targets.astype(np.int32), flows / totals[targets], states.astype(np.int32)
    )

    states, sources, newly = states[firsts], sources[firsts], np.flatnonzero(is_new[firsts])
    done, passed = histories.done[sources], histories.passed[sources]
    done[newly, states[newly]] = True
    passed[newly] |= preconditions.T[states[newly]]
    return Histories(totals / totals.sum(), states, done, passed, hashes[firsts]), links


def _thinned(promise: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """The places of the survivors, and the chance that each had to survive."""
    survival = np.minimum(promise * (kept / promise.sum()), 1)
    running = np.cumsum(survival)
    chosen = np.searchsorted(running, np.arange(0.5, running[-1]))
    return chosen, survival[chosen]


def _outlooks(moves: Moves, recall: Recall) -> list[Outlook]:
    """From a decoding without memory, whose entries weigh between a first time and a repeat."""
    first_time = math.exp(recall.first_time)
    entry_weight = math.sqrt(first_time)
    rough = smooth(moves, entry_weight)
    entries = rough.entries[:, : moves.steps]
    still_to_come = np.cumsum(entries[::-1], 0)[::-1] - entries
    of_done = 1 / (first_time - (first_time - 1) * np.exp(-still_to_come / entry_weight))
    return [Outlook(*pair) for pair in zip(rough.future, of_done, strict=True)]


@functools.lru_cache(64)
def _hash_codes(steps: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 2**63, (2, 2 * steps))
