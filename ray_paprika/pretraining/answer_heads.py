"""The paper's way to train an adapter: one MLP per objective, and a binary cross-entropy."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ray_paprika.labels.objectives import Target, head_widths
from ray_paprika.pretraining.batches import Batch
from ray_paprika.pretraining.numpy_linear import linear
from ray_paprika.settings.schema import Pretrain

if TYPE_CHECKING:
    from ray_paprika.pretraining.adapter import Adapter

TYPICAL_POSITIVES = 3
STEP_HEADS = ("vnm", "vsm", "ds")


def mlp(widths: Sequence[int]) -> nn.Sequential:
    layers = [(linear(inputs, outputs), nn.ReLU()) for inputs, outputs in itertools.pairwise(widths)]
    return nn.Sequential(*list(itertools.chain(*layers))[:-1])


def answer_head(width: int, target: Target, settings: Pretrain) -> nn.Sequential:
    head = mlp(head_widths(width, target, settings))
    if settings.heads == "small":
        # Starting at the label prior spares the adapter a first stretch of learning that labels are rare.
        nn.init.constant_(head.get_parameter("2.bias"), math.log(TYPICAL_POSITIVES / target.classes))
    return head


class SparseBinaryCrossEntropy(torch.autograd.Function):
    """Summed BCE with the positives as flat indices: softplus of all logits, less the positives' logits.

    `present` and `given` are 0 for the rows and the positives that are only padding.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, present: Tensor, positives: Tensor, given: Tensor) -> Tensor:
        context.save_for_backward(logits, present, positives, given)
        everything = nn.functional.softplus(logits).sum(1, dtype=torch.float32)
        return (everything * present).sum() - (logits.reshape(-1)[positives] * given).sum()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        logits, present, positives, given = context.saved_tensors
        gradient = logits.sigmoid()
        gradient.view(-1).index_add_(0, positives, -given.to(gradient.dtype))
        return gradient.mul_(upstream * present[:, None]), None, None, None


class AnswerHeads(nn.Module):
    def __init__(self, width: int, targets: Sequence[Target], settings: Pretrain) -> None:
        super().__init__()
        self.targets = targets
        self.heads = nn.ModuleList(answer_head(width, target, settings) for target in targets)

    def forward(self, adapter: "Adapter", batch: Batch) -> Tensor:
        """Each target's loss: the mean over its classes and the segments."""
        losses = []
        with torch.autocast(batch.features.device.type, torch.bfloat16, enabled=batch.features.is_cuda):
            adapted = adapter.for_heads(batch.features, batch.positions)
            for number, (target, head) in enumerate(zip(self.targets, self.heads, strict=True)):
                rows, labels = batch.labels(number)
                positives, given = rows * target.classes + labels, batch[f"given/{number}"]
                summed = SparseBinaryCrossEntropy.apply(head(adapted), batch.present, positives, given)
                losses.append(summed / target.classes)
        return torch.stack(losses) / batch.present.sum()


def step_head(heads: nn.Module) -> tuple[int, nn.Module] | None:
    """The first answer head that names the current step or node, and its target's number."""
    if not isinstance(heads, AnswerHeads):
        return None
    found = (number for number, target in enumerate(heads.targets) if target.column in STEP_HEADS)
    return next(((number, heads.heads[number]) for number in found), None)
