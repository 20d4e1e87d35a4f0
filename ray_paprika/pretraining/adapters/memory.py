"""Moving averages over the segments of videos laid end to end, without a loop over time."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ray_paprika import limits

State = dict[str, Tensor]


class Memory:
    """Each average has a name, under which its last value is carried to a stream's next chunk."""

    def __init__(self, positions: Tensor, reach: int, carried: State | None = None) -> None:
        """`positions` count each video's segments from 0. No video has more rows here than `reach`."""
        self.positions, self.reach, self.carried = positions, reach, carried or {}
        self.state: State = {"segments": positions[-1] + 1}

    @classmethod
    def following(cls, state: State | None, features: Tensor) -> "Memory":
        """For the next segments of one video."""
        before = state["segments"] if state else 0
        # An exported graph must serve the longest video.
        reach = limits.SEGMENTS_PER_VIDEO if torch.compiler.is_exporting() else len(features)
        return cls(before + torch.arange(features.shape[0], device=features.device), reach, state)

    def fading(self, name: str, values: Tensor, kept: Tensor) -> Tensor:
        """Each row is the share `kept` of the row before, and the rest of its own value."""
        sums = (1 - kept) * values
        kept = kept * (self.positions > 0)[:, None]
        if name in self.carried:
            sums = torch.cat([sums[:1] + kept[:1] * self.carried[name], sums[1:]])
        averages = (_scan if torch.compiler.is_exporting() else _Scan.apply)(kept, sums, self.reach)
        self.state[name] = averages[-1].clone()
        return averages

    def mean(self, name: str, values: Tensor, longest: int) -> Tensor:
        """The mean so far. Past `longest` segments it starts to forget."""
        earlier = self.positions.clamp(max=longest)[:, None]
        return self.fading(name, values, earlier / (earlier + 1))

    def change(self, name: str, values: Tensor, kept: float, oldest: int) -> Tensor:
        """The steps of a fading average times its age. Their mean over a video's start is that average."""
        age = (self.positions[:, None] + 1).clamp(max=oldest)
        totals = age * self.fading(name, values, torch.full_like(age, kept, dtype=values.dtype))
        before = self.carried.get(f"{name} total", torch.zeros_like(totals[0]))
        self.state[f"{name} total"] = totals[-1].clone()
        return totals - torch.cat([before[None], totals])[:-1] * (self.positions > 0)[:, None]

    def greatest(self, name: str, values: Tensor) -> Tensor:
        """The greatest so far, of one video only."""
        greatest = values.cummax(0).values
        if name in self.carried:
            greatest = torch.maximum(greatest, self.carried[name])
        self.state[name] = greatest[-1].clone()
        return greatest


def _scan(kept: Tensor, sums: Tensor, reach: int) -> Tensor:
    """h[t] = kept[t] * h[t - 1] + sums[t]. Each round doubles how far back the rows have looked."""
    rows = torch.arange(sums.shape[0], device=sums.device)
    rounds = torch.arange(int(reach - 1).bit_length(), device=sums.device)
    distances = torch.ones_like(rounds) << rounds
    kept = kept * (rows > 0)[:, None]
    for earlier in (rows - distances[:, None]).clamp(min=0).unbind():
        sums = torch.addcmul(sums, kept, sums.index_select(0, earlier))
        kept = kept * kept.index_select(0, earlier)
    return sums


class _Scan(torch.autograd.Function):
    """The gradient of a scan is a scan backwards, which spares keeping every round."""

    @staticmethod
    def forward(context: Any, kept: Tensor, sums: Tensor, reach: int) -> Tensor:
        averages = _scan(kept, sums, reach).clone()
        context.save_for_backward(kept, averages)
        context.reach = reach
        return averages

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor, None]:
        kept, averages = context.saved_tensors
        of_sums = _scan(_one_row_later(kept.flip(0)), upstream.flip(0), context.reach).flip(0)
        of_kept = of_sums * _one_row_later(averages) if context.needs_input_grad[0] else None
        return of_kept, of_sums, None


def _one_row_later(rows: Tensor) -> Tensor:
    return pad(rows, (0, 0, 1, -1))
