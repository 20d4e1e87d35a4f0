"""Scores with their standard errors.

Samples of one video are not independent, so the video is the unit. An estimate remembers how far each video
pulls it. A difference subtracts those pulls video by video, and that is what pairs it.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    value: float
    pulls: Mapping[str, float] = field(default_factory=dict)  # by video; they sum to zero
    seeds: Mapping[int, float] = field(default_factory=dict)  # each seed's value, if it is a mean of several

    @classmethod
    def of_ratio(cls, tallies: Mapping[str, tuple[float, float]]) -> "Estimate":
        """In percent, from each video's hits and chances."""
        all_chances = math.fsum(chances for _, chances in tallies.values()) or 1
        share = math.fsum(hits for hits, _ in tallies.values()) / all_chances
        pulls = {name: 100 * (hits - share * n) / all_chances for name, (hits, n) in tallies.items()}
        return cls(100 * share, pulls)

    def __sub__(self, other: "Estimate") -> "Estimate":
        pulls = _weighted_pulls([(1, self), (-1, other)])
        if self.seeds.keys() == other.seeds.keys():
            seeds = {seed: value - other.seeds[seed] for seed, value in self.seeds.items()}
        elif len(self.seeds) > len(other.seeds):  # a seed failed or was stopped, so seeds cannot be paired
            seeds = {seed: value - other.value for seed, value in self.seeds.items()}
        else:
            seeds = {seed: self.value - value for seed, value in other.seeds.items()}
        return Estimate(self.value - other.value, pulls, seeds)

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds."""
        return statistics.stdev(self.seeds.values()) if len(self.seeds) > 1 else None

    @property
    def error(self) -> float | None:
        """The standard error over videos, and over seeds if there are several. None if neither can tell."""
        videos, variances = len(self.pulls), []
        if videos > 1:
            variances.append(videos / (videos - 1) * math.fsum(pull**2 for pull in self.pulls.values()))
        if self.spread is not None:
            variances.append(self.spread**2 / len(self.seeds))
        return math.sqrt(sum(variances)) if variances else None

    @property
    def is_above_zero(self) -> bool:
        """Whether all of its confidence interval is."""
        from scipy.special import stdtrit

        if self.error is None:
            return False
        units = len(self.pulls) if len(self.pulls) > 1 else len(self.seeds)
        return bool(self.value > 1e-9 + stdtrit(units - 1, (1 + CONFIDENCE) / 2) * self.error)


def mean(estimates: Sequence[Estimate]) -> Estimate:
    pulls = _weighted_pulls([(1 / len(estimates), estimate) for estimate in estimates])
    return Estimate(statistics.fmean(estimate.value for estimate in estimates), pulls)


def over_seeds(by_seed: Mapping[int, Estimate]) -> Estimate:
    together = mean(list(by_seed.values()))
    return Estimate(together.value, together.pulls, {seed: one.value for seed, one in by_seed.items()})


def _weighted_pulls(terms: Sequence[tuple[float, Estimate]]) -> dict[str, float]:
    pulls: dict[str, float] = defaultdict(float)
    for weight, estimate in terms:
        for video, pull in estimate.pulls.items():
            pulls[video] += weight * pull
    return dict(pulls)
