"""A sweep file as Tune's search space, and the searchers that draw from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search.variant_generator import generate_variants

from ray_paprika.errors import UserError
from ray_paprika.plugins import load_named
from ray_paprika.settings.sweep import VARIANT, Point, Sweep

METRIC = "validation"


def grid_space(sweep: Sweep) -> dict[str, Any]:
    """Tune varies the first key fastest."""
    space = {"seed": tune.grid_search(sweep.seeds)} if sweep.seeds else {}
    for key in reversed(sweep.grid):
        space.setdefault(key, tune.grid_search(list(sweep.options(key))))
    return space | {VARIANT: tune.grid_search(list(sweep.variants) or [""])}


def random_space(sweep: Sweep) -> dict[str, Any]:
    space: dict[str, Any] = {}
    for key, spread in sweep.random.items():
        if spread.uniform:
            space[key] = tune.uniform(*spread.uniform)
        elif spread.loguniform:
            space[key] = tune.loguniform(*spread.loguniform)
        elif spread.integer:
            space[key] = tune.randint(spread.integer[0], spread.integer[1] + 1)
        else:
            space[key] = tune.choice(list(sweep.options(key)))
    return space


def points_around(sweep: Sweep, drawn: Point) -> list[Point]:
    """One draw, times the variants, the grid and the seeds."""
    return [point | drawn for _, point in generate_variants(grid_space(sweep))]


def independent_draws(sweep: Sweep, count: int) -> list[Point]:
    random, space = np.random.default_rng(sweep.search_seed), random_space(sweep)
    return [
        _plain({key: domain.sample(random_state=random) for key, domain in space.items()})
        for _ in range(count)
    ]


class Searcher:
    """One of Tune's searchers, which chooses each draw from the scores of earlier ones."""

    def __init__(self, sweep: Sweep, earlier: Sequence[Point]) -> None:
        name, self.earlier = str(sweep.searcher), list(earlier)
        seed = sweep.search_seed + len(earlier)  # else a resumed search would draw its first points again
        try:
            if ":" in name:
                self.inner = load_named(name, "searcher", [])(seed=seed)
            else:
                self.inner = tune.create_searcher(name, seed=seed, random_state=seed, random_state_seed=seed)
        except (ImportError, AssertionError, ValueError) as error:
            raise UserError(f"Cannot make the searcher {name!r}: {error}") from None
        if not isinstance(self.inner, tune.search.Searcher):
            raise UserError(f"{name!r} is not a Tune Searcher. Try optuna, or leave `searcher` out.")
        self.inner.set_search_properties(METRIC, "max", random_space(sweep))

    def ask(self, number: int) -> Point | None:
        """None while it waits for a score, or once it has no more to try."""
        drawn = self.inner.suggest(str(number))
        return _plain(drawn) if isinstance(drawn, dict) else None

    def tell(self, number: int, score: float | None, failed: bool) -> None:
        """A draw with no score that has not failed was stopped early."""
        if number >= len(self.earlier):
            self.inner.on_trial_complete(str(number), None if score is None else {METRIC: score}, failed)
        elif type(self.inner).add_evaluated_point is not tune.search.Searcher.add_evaluated_point:
            stopped = score is None and not failed
            self.inner.add_evaluated_point(self.earlier[number], score, error=failed, pruned=stopped)


def _plain(drawn: Point) -> Point:
    return {key: value.item() if isinstance(value, np.generic) else value for key, value in drawn.items()}
