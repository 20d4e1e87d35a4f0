"""A user's objective and adapter."""

import numpy as np
import pyarrow.compute as pc
import torch

import ray_paprika


def previous_node(labels):
    nodes = pc.list_element(labels["vnm"], 0).to_numpy()
    rows = np.flatnonzero(labels["segment"].to_numpy() > 0)
    return rows, nodes[rows - 1]


PREVIOUS = ray_paprika.Objective("node", previous_node)


class LessTheMean(ray_paprika.Adapter):
    def __init__(self, kind, width):
        super().__init__(kind, width)
        self.layer = torch.nn.Linear(width, width)

    def forward(self, features):
        counts = torch.ones_like(features).cumsum(0)
        return self.layer(features - features.cumsum(0) / counts)


class Branching(LessTheMean):
    """No graph can hold a choice that depends on the values."""

    def forward(self, features):
        return self.layer(features) if features.sum() > 0 else features
