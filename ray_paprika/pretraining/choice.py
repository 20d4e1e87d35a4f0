"""Choosing among the weights of a training, by a probe on validation videos."""

from collections.abc import Callable

from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.checkpoint import Record

RATING, RATING_ERROR = "probe/forecasting", "probe/standard_error"
Probe = Callable[[Adapter], dict[str, float]]  # gives both


def is_best(entry: dict[str, float], record: Record) -> bool:
    if not record.kept_weights:
        return True
    best = next(earlier for earlier in record.history if earlier["update"] == record.kept_update)
    # The best of several epochs is partly luck, so it must beat the start by more than the noise.
    margin = 0 if record.kept_update else best[RATING_ERROR]
    return entry[RATING] > best[RATING] + margin
