import torch
from torch import Tensor, nn


class CausalContext(nn.Module):
    def __init__(self, width: int, steps: int) -> None:
        super().__init__()

    def fit(self, knowledge, sample) -> None:
        pass

    def forward(self, features: Tensor) -> Tensor:
        return features
