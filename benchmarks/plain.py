"""The paper in plain PyTorch: the baseline for speed, and the tests' oracle."""

import copy

import torch
from torch import Tensor, nn

from ray_paprika.evaluation.heads import TransformerHead
from ray_paprika.pretraining.batches import Batch
from ray_paprika.pretraining.loop import Model
from ray_paprika.pretraining.numpy_linear import NumpyLinear


class PlainPretraining:
    """Dense targets, stock layers and stock Adam. It takes over `model` and its weights."""

    def __init__(self, model: Model, learning_rate: float) -> None:
        for layer in model.modules():
            if isinstance(layer, NumpyLinear):
                layer.__class__ = nn.Linear
        self.model, self.optimizer = model, torch.optim.Adam(model.parameters(), learning_rate)

    def step(self, tensors: dict[str, Tensor]) -> float:
        self.optimizer.zero_grad()
        batch = Batch(tensors)
        adapted, losses = self.model.adapter(batch.features), []
        for number, head in enumerate(self.model.heads.heads):
            logits = head(adapted)
            targets = torch.zeros_like(logits)
            targets[batch.labels(number)] = 1
            losses.append(nn.functional.binary_cross_entropy_with_logits(logits, targets))
        loss = torch.stack(losses).sum()
        loss.backward()
        self.optimizer.step()
        return loss.item()


class PlainTransformerHead(nn.Module):
    """A stock encoder layer with the weights of `ours`."""

    def __init__(self, ours: TransformerHead) -> None:
        super().__init__()
        ours = copy.deepcopy(ours)
        self.cls, self.positions, self.classifier = ours.cls, ours.positions, ours.classifier
        width, first, second = len(ours.cls), ours.feedforward[0], ours.feedforward[2]
        self.layer = nn.TransformerEncoderLayer(width, ours.heads, first.out_features, 0, batch_first=True)
        self.layer.linear1, self.layer.linear2 = first, second
        self.layer.norm1, self.layer.norm2 = ours.first_norm, ours.second_norm
        attention = self.layer.self_attn
        attention.out_proj = ours.output
        attention.in_proj_weight = nn.Parameter(
            torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
        )
        attention.in_proj_bias = nn.Parameter(
            torch.cat([ours.query.bias, 0 * ours.query.bias, ours.value.bias])
        )

    def forward(self, segments: Tensor, lengths: Tensor) -> Tensor:
        batch, length, _ = segments.shape
        tokens = torch.cat([self.cls.expand(batch, 1, -1), segments + self.positions[:length]], 1)
        padding = torch.arange(length + 1, device=lengths.device) > lengths[:, None]
        return self.classifier(self.layer(tokens, src_key_padding_mask=padding)[:, 0])
