"""The preconditions that most of the likely graphs agree on, from Metropolis chains that run side by side."""

from collections.abc import Callable

import numpy as np

from ray_paprika.timelines.order import closure, reduction

CHAINS = 32
ROUNDS_PER_STEP = 150
AGREEMENT = 0.4  # of the drawn graphs. Just under a half gives the best expected F1.
LEAST_AGREEMENT = 0.03  # for a step's likeliest successor, if it has one in most graphs

Score = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the log chances of graphs, given direct and closed


def search(score: Score, start: np.ndarray) -> np.ndarray:
    """Direct preconditions, beginning with these. The same input gives the same graph."""
    random = np.random.default_rng(0)
    direct = np.repeat(start[None], CHAINS, 0)
    closed = closure(direct)
    scores = score(direct, closed)
    together, last = np.zeros(start.shape), np.zeros(len(start))
    rounds = ROUNDS_PER_STEP * len(start)
    burn_in = rounds // 3
    for number in range(rounds):
        move = MOVES[number % len(MOVES)]
        proposed, log_ratio = move(direct, closed, random)
        implied = closure(proposed)
        # A cycle or a precondition that others imply would be lost in the reduction.
        is_valid = (reduction(implied) == proposed).all((1, 2))
        chains = np.flatnonzero(is_valid & (proposed != direct).any((1, 2)))
        if len(chains):
            new = score(proposed[chains], implied[chains])
            accepted = np.log(random.random(len(chains))) < new - scores[chains] + log_ratio[chains]
            chains = chains[accepted]
            direct[chains], closed[chains], scores[chains] = proposed[chains], implied[chains], new[accepted]
        if number >= burn_in:
            together += direct.sum(0)
            last += (~direct.any(2)).sum(0)
    drawn = CHAINS * (rounds - burn_in)
    return _agreed(together / drawn, last / drawn)


def _agreed(shares: np.ndarray, is_last: np.ndarray) -> np.ndarray:
    """The commonest preconditions first, as long as they make a graph without cycles or shortcuts."""
    direct = np.zeros(shares.shape, bool)
    for before, after in sorted(np.argwhere(shares >= LEAST_AGREEMENT).tolist(), key=lambda at: -shares[*at]):
        lacks_successor = is_last[before] < 0.5 and not direct[before].any()
        if shares[before, after] > AGREEMENT or lacks_successor:
            direct[before, after] = True
            direct[before, after] = (reduction(closure(direct)) == direct).all()
    return direct


# A move gives each chain a new graph, and the log of how much likelier the way back is than the way there.
Proposal = tuple[np.ndarray, np.ndarray]
CHAIN = np.arange(CHAINS)


def _flip_pair(direct: np.ndarray, closed: np.ndarray, random: np.random.Generator) -> Proposal:
    """Order or free one pair of steps, and leave all other pairs as they are."""
    choices = _flippable(direct, closed)
    flipped = closed.copy()
    flipped[CHAIN, *_pick(choices, random)] ^= True
    proposed = reduction(flipped)
    return proposed, np.log(choices.sum((1, 2)) / _flippable(proposed, flipped).sum((1, 2)))


def _flip_direct(direct: np.ndarray, closed: np.ndarray, random: np.random.Generator) -> Proposal:
    """Add or drop one precondition, with all that follows from it."""
    proposed = direct.copy()
    proposed[CHAIN, *random.integers(direct.shape[1], size=(2, CHAINS))] ^= True
    return proposed, np.zeros(CHAINS)


def _other_successor(direct: np.ndarray, closed: np.ndarray, random: np.random.Generator) -> Proposal:
    before, after = _pick(direct, random)
    other = random.integers(direct.shape[1], size=CHAINS)
    proposed = direct.copy()
    proposed[CHAIN, before, after] = direct[CHAIN, before, other]
    proposed[CHAIN, before, other] = direct[CHAIN, before, after]
    return proposed, np.zeros(CHAINS)


def _other_precondition(direct: np.ndarray, closed: np.ndarray, random: np.random.Generator) -> Proposal:
    proposed, log_ratio = _other_successor(direct.swapaxes(1, 2), closed.swapaxes(1, 2), random)
    return proposed.swapaxes(1, 2), log_ratio


def _swap_steps(direct: np.ndarray, closed: np.ndarray, random: np.random.Generator) -> Proposal:
    """The two steps of a precondition trade places."""
    before, after = _pick(direct, random)
    steps = np.tile(np.arange(direct.shape[1]), (CHAINS, 1))
    steps[CHAIN, before], steps[CHAIN, after] = after, before
    return direct[CHAIN[:, None, None], steps[:, :, None], steps[:, None]], np.zeros(CHAINS)


MOVES = [_flip_pair, _flip_direct, _other_precondition, _swap_steps, _flip_pair, *[_other_successor] * 4]


def _flippable(direct: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """The direct preconditions, and the free pairs whose order would imply no other."""
    yes = closed.astype(np.float32)
    implies_more = yes.swapaxes(1, 2) @ (1 - yes) + (1 - yes) @ yes.swapaxes(1, 2)
    is_free = ~closed & ~closed.swapaxes(1, 2) & ~np.eye(closed.shape[1], dtype=bool)
    return direct | (is_free & (implies_more == 0))


def _pick(choices: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of one true cell for each chain; the first cell if it has none."""
    counts = choices.reshape(CHAINS, -1).cumsum(1, np.int16)
    cells = (counts > (random.random(CHAINS) * counts[:, -1])[:, None]).argmax(1)
    return np.divmod(cells, choices.shape[1])
