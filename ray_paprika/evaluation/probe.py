"""Validation forecasting accuracy from a ridge probe: cheap enough to rate every epoch."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from ray_paprika.evaluation.benchmark import StoredBenchmark
from ray_paprika.evaluation.downstream import standardized
from ray_paprika.pretraining.adapter import Adapter

RIDGE = 0.1


class Rating(NamedTuple):
    accuracy: float  # in percent
    error: float  # its standard error


class ForecastingProbe:
    def __init__(self, benchmark: StoredBenchmark, adapter: Adapter) -> None:
        self.samples = benchmark.samples("step_forecasting")
        device = next(adapter.parameters()).device
        with torch.no_grad():  # the context is not trained, so once is enough
            rows = benchmark.features(lambda x: adapter.context(torch.tensor(x, device=device)).cpu().numpy())
        self.rows = torch.from_numpy(rows).to(device)

    @torch.no_grad()
    def __call__(self, adapter: Adapter) -> Rating:
        samples = self.samples
        features = standardized(adapter.refine(self.rows).cpu().numpy(), samples)
        inputs = samples.means(features) + features[samples.rows[samples.bounds[1:] - 1]]
        train, validation = samples.in_split("train"), samples.in_split("validation")
        inputs -= inputs[train].mean(0)
        one_hot = sparse.csr_array((np.ones(len(train)), (samples.target[train], np.arange(len(train)))))
        known = inputs[train]
        weights = np.linalg.solve(
            known.T @ known + RIDGE * len(train) * np.eye(known.shape[1]), (one_hot @ known).T
        )
        right = (inputs[validation] @ weights).argmax(1) == samples.target[validation]
        return Rating(100 * float(right.mean()), 100 * float(right.std()) / len(right) ** 0.5)
