"""A sweep file."""

import json
import math
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, Field, PositiveFloat, PositiveInt, model_validator

from ray_paprika import limits
from ray_paprika.settings.base import Section
from ray_paprika.settings.load import read_yaml, validate

Options = Annotated[list[Any], Field(min_length=1)]
# A point of the search space: a number or an option's label under each varied setting, and the variant.
Point = dict[str, Any]
VARIANT = "variant"
MOST_TRIALS = 10_000


class Distribution(Section):
    choice: Options | None = None
    uniform: tuple[float, float] | None = None
    loguniform: tuple[PositiveFloat, PositiveFloat] | None = None
    integer: tuple[int, int] | None = None  # both ends included

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        ranges = [ends for ends in (self.uniform, self.loguniform, self.integer) if ends]
        if len(ranges) + bool(self.choice) != 1:
            raise ValueError("give one of choice, uniform, loguniform and integer")
        if any(low >= high for low, high in ranges):
            raise ValueError("give the lower end first")
        return self


class Asha(Section):
    grace_parts: PositiveInt = Field(2, validation_alias=AliasChoices("grace_parts", "grace_epochs"))
    reduction_factor: float = Field(3, gt=1)


class Sweep(Section):
    trains: Literal["adapter", "planner"] = "adapter"
    settings: dict[str, Any] = {}
    variants: dict[str, dict[str, Any]] = {}
    grid: dict[str, Options] = {}
    random: dict[str, Distribution] = {}
    samples: PositiveInt = 8
    searcher: str | None = None  # one of Tune's by name, or module:name; without one, draws are independent
    search_seed: int = Field(0, ge=0, lt=2**31)
    seeds: Annotated[list[int], Field(min_length=1)] | None = None
    asha: Asha | None = None

    @model_validator(mode="after")
    def _searcher_has_a_space(self) -> Self:
        if self.searcher and not self.random:
            raise ValueError("a searcher needs settings to search; list them under `random`")
        return self

    @property
    def draws(self) -> int:
        return self.samples if self.random else 1

    @property
    def trials(self) -> int:
        cells = math.prod(map(len, self.grid.values()))
        return max(1, len(self.variants)) * cells * self.draws * len(self.seeds or [0])

    def options(self, key: str) -> dict[str, Any]:
        """By label, since searchers take only plain values. Empty for a range of numbers."""
        options = self.random[key].choice if key in self.random else self.grid[key]
        return {one if isinstance(one, str) else json.dumps(one): one for one in options or []}

    def varied(self, point: Point) -> dict[str, Any]:
        """The values that the grid and the draws have at a point."""
        values = {}
        for key in self.grid | self.random:
            value = point[key]
            if options := self.options(key):
                value = options[value]
            elif isinstance(value, float):
                value = float(f"{value:.3g}")  # short enough for a trial's name
            values[key] = value
        return values

    def changes(self, point: Point) -> dict[str, Any]:
        seeding = {"seed": point["seed"]} if self.seeds else {}
        return self.variants.get(point[VARIANT], {}) | self.varied(point) | seeding


def load_sweep(path: str) -> Sweep:
    sweep = validate(Sweep, read_yaml(path, Sweep), path)
    limits.refuse_above(MOST_TRIALS, sweep.trials, "trials", "The sweep", "Use random search.")
    return sweep
