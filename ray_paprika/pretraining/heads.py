"""One answer head per objective, and their loss on sparse labels."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ray_paprika.labels.objectives import Objective, head_widths
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.numpy_linear import linear
from ray_paprika.settings.schema import Pretrain

TYPICAL_POSITIVES = 3


def mlp(widths: Sequence[int]) -> nn.Sequential:
    layers = [(linear(inputs, outputs), nn.ReLU()) for inputs, outputs in itertools.pairwise(widths)]
    return nn.Sequential(*list(itertools.chain(*layers))[:-1])


def answer_head(width: int, objective: Objective, settings: Pretrain) -> nn.Sequential:
    head = mlp(head_widths(width, objective, settings))
    if settings.heads == "small":
        # Starting at the label prior spares the adapter a first stretch of learning that labels are rare.
        nn.init.constant_(head.get_parameter("2.bias"), math.log(TYPICAL_POSITIVES / objective.classes))
    return head


class SparseBinaryCrossEntropy(torch.autograd.Function):
    """Summed BCE with the positives as flat indices: softplus of all logits, less the positives' logits."""

    @staticmethod
    def forward(context: Any, logits: Tensor, positives: Tensor) -> Tensor:
        context.save_for_backward(logits, positives)
        everything = nn.functional.softplus(logits).sum(dtype=torch.float32)
        return everything - logits.reshape(-1)[positives].sum(dtype=torch.float32)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        logits, positives = context.saved_tensors
        gradient = logits.sigmoid()
        gradient.view(-1)[positives] -= 1
        return gradient.mul_(upstream), None


class PretrainingModel(nn.Module):
    def __init__(self, adapter: Adapter, objectives: Sequence[Objective], settings: Pretrain) -> None:
        super().__init__()
        self.adapter, self.objectives = adapter, objectives
        self.heads = nn.ModuleDict({o.column: answer_head(adapter.width, o, settings) for o in objectives})

    def forward(self, rows: Tensor, positives: Sequence[Tensor]) -> Tensor:
        """Each objective's loss: the mean over its classes, summed over the rows."""
        refined = self.adapter.standardize(self.adapter.refine(rows))
        losses = [
            SparseBinaryCrossEntropy.apply(self.heads[objective.column](refined), flat) / objective.classes
            for objective, flat in zip(self.objectives, positives, strict=True)
        ]
        return torch.stack(losses)
