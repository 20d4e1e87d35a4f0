"""Validation forecasting accuracy from a ridge probe: cheap enough to rate every epoch."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ray_paprika.evaluation.benchmark import StoredBenchmark
from ray_paprika.evaluation.features import Scaling
from ray_paprika.evaluation.samples import Samples
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.choice import RATING, RATING_ERROR

RIDGE = 0.1


class ForecastingProbe:
    def __init__(self, benchmarks: Sequence[StoredBenchmark]) -> None:
        self.sets = [(list(one.videos()), one.samples("step_forecasting")) for one in benchmarks]

    def __call__(self, adapter: Adapter) -> dict[str, float]:
        ratings = [
            _rating(np.concatenate([adapter.encode(video.features) for video in videos]), samples)
            for videos, samples in self.sets
        ]
        accuracy, error = np.mean(ratings, 0).tolist()
        return {RATING: accuracy, RATING_ERROR: error}


def _rating(encoded: np.ndarray, samples: Samples) -> tuple[float, float]:
    """The accuracy in percent, and its standard error."""
    features, _ = Scaling.standard([encoded], samples).apply([encoded], samples)
    inputs = samples.means(features) + features[samples.rows[samples.bounds[1:] - 1]]
    train, validation = samples.in_split("train"), samples.in_split("validation")
    inputs -= inputs[train].mean(0)
    one_hot = sparse.csr_array((np.ones(len(train)), (samples.target[train], np.arange(len(train)))))
    known = inputs[train]
    weights = np.linalg.solve(
        known.T @ known + RIDGE * len(train) * np.eye(known.shape[1]), (one_hot @ known).T
    )
    right = (inputs[validation] @ weights).argmax(1) == samples.target[validation]
    return 100 * float(right.mean()), 100 * float(right.std()) / len(right) ** 0.5
