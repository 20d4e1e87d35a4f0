"""A sweep file, and the trials that it stands for."""

import itertools
import math
import random
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ray_paprika import limits
from ray_paprika.settings.base import Section
from ray_paprika.settings.load import read_yaml, validate

Options = Annotated[list[Any], Field(min_length=1)]
MOST_TRIALS = 10_000


class Distribution(Section):
    choice: Options | None = None
    uniform: tuple[float, float] | None = None
    loguniform: tuple[PositiveFloat, PositiveFloat] | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if [self.choice, self.uniform, self.loguniform].count(None) != 2:
            raise ValueError("give one of choice, uniform and loguniform")
        return self

    def draw(self, generator: random.Random) -> Any:
        if self.uniform:
            return float(f"{generator.uniform(*self.uniform):.3g}")
        if self.loguniform:
            return float(f"{math.exp(generator.uniform(*map(math.log, self.loguniform))):.3g}")
        return generator.choice(self.choice or [])


class Asha(Section):
    grace_epochs: PositiveInt = 2
    reduction_factor: float = Field(3, gt=1)


class Point(NamedTuple):
    """One setting of the sweep; each seed makes a trial of it."""

    variant: str  # the user's name for `fixed`, if any
    fixed: dict[str, Any]
    varied: dict[str, Any]


class Sweep(Section):
    trains: Literal["adapter", "planner"] = "adapter"
    settings: dict[str, Any] = {}
    variants: dict[str, dict[str, Any]] = {}
    grid: dict[str, Options] = {}
    random: dict[str, Distribution] = {}
    samples: PositiveInt = 8
    search_seed: int = 0
    seeds: Annotated[list[int], Field(min_length=1)] | None = None
    asha: Asha | None = None

    def points(self) -> list[Point]:
        """Variants, times the grid, times the random samples."""
        variants, samples = self.variants or {"": {}}, self.samples if self.random else 1
        count = len(variants) * math.prod(map(len, self.grid.values())) * samples * len(self.seeds or [0])
        limits.refuse_above(MOST_TRIALS, count, "trials", "The sweep", "Use random search.")
        generator = random.Random(self.search_seed)
        draws = [{key: spread.draw(generator) for key, spread in self.random.items()} for _ in range(samples)]
        cells = [
            dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())
        ]
        return [
            Point(*variant, cell | draw) for variant in variants.items() for cell in cells for draw in draws
        ]


def load_sweep(path: str) -> Sweep:
    return validate(Sweep, read_yaml(path, Sweep), path)
