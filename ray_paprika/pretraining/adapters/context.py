"""What a video has shown so far, as one vector per segment. No segment reads a later one.

Three parts, each of the features' width, are added up:

- look: the segment less the mean of the earlier ones, which removes the room, the light and the camera;
- seen: the greatest score that each step has had so far;
- new: the change in a fading belief about the current step. It is a change so that its mean over a
  stretch of video, which is what a pooling head takes, tells where that stretch ended.

`seen` and `new` have one entry per step. A fixed random code brings them to the features' width.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, normalize, pad

# Stored adapters rely on these values, so they never change.
PART_WEIGHTS = (1.0, 0.7, 1.8)
PRIOR_SEGMENTS = 2  # the corpus mean counts as this many earlier segments
SHARPNESS = 0.75  # the weight of a step's own score against what has been seen of its article
MEMORY, MEMORY_SEGMENTS = 0.93, 128
FIRST_AGE, OLDEST_AGE = 5, 100  # the cap bounds the features of long videos

BLOCK_STEPS = 2048  # scores are held for about this many steps at a time


class CausalContext(nn.Module):
    corpus_mean: Tensor
    steps: Tensor  # scaled so that scores have unit variance on the corpus
    signs: Tensor
    codes: Tensor
    gains: Tensor
    article: Tensor
    article_size: Tensor

    def __init__(self, width: int, article_sizes: Sequence[int]) -> None:
        super().__init__()
        count, sizes = sum(article_sizes), torch.tensor(article_sizes)
        random = torch.Generator().manual_seed(0)
        self.register_buffer("corpus_mean", torch.zeros(width))
        self.register_buffer("steps", torch.zeros(count, width))
        self.register_buffer("signs", torch.randn(count, generator=random).sign())
        self.register_buffer("codes", torch.randn(2, width, width, generator=random))
        self.register_buffer("gains", torch.ones(3))
        self.register_buffer("article", torch.repeat_interleave(sizes), persistent=False)
        self.register_buffer("article_size", sizes.repeat_interleave(sizes).float(), persistent=False)
        self.bounds = [0]  # of blocks of whole articles
        for end in itertools.accumulate(article_sizes):
            if end - self.bounds[-1] >= BLOCK_STEPS or end == count:
                self.bounds.append(end)

    @torch.no_grad()
    def fit(self, embeddings: np.ndarray, sample: Sequence[np.ndarray]) -> None:
        videos, steps = [torch.tensor(video) for video in sample], normalize(torch.tensor(embeddings))
        self.corpus_mean.copy_(torch.cat(videos).mean(0))
        looks = torch.cat([self._look(video) for video in videos])
        score_variance = (looks.T @ looks / len(looks) * (steps.T @ steps / len(steps))).sum()
        self.steps.copy_(steps / score_variance.sqrt().clamp(min=1e-4))
        parts = torch.cat([self._parts(video) for video in videos], dim=1)
        spreads = parts.var(1, correction=0).mean(1).sqrt()
        self.gains.copy_(torch.tensor(PART_WEIGHTS) / spreads.clamp(min=1e-4))

    def forward(self, features: Tensor) -> Tensor:
        return (self.gains[:, None, None] * self._parts(features)).sum(0)

    def _look(self, features: Tensor) -> Tensor:
        centred = features - self.corpus_mean
        earlier = pad(centred.cumsum(0), (0, 0, 1, -1))
        count = torch.arange(features.shape[0], device=features.device)[:, None]
        return normalize(centred - earlier / (count + PRIOR_SEGMENTS))

    def _parts(self, features: Tensor) -> Tensor:
        look = self._look(features)
        blocks = [self._score_block(look, *bounds) for bounds in itertools.pairwise(self.bounds)]
        seen, belief, top, total, squares = (torch.stack(values) for values in zip(*blocks, strict=True))
        # One softmax over all blocks, brought to unit length and zero mean.
        weight = (top - top.amax(0)).exp()
        length = (weight**2 * squares).sum(0).sqrt()
        mean = (weight * total).sum(0) / len(self.signs)
        now = ((weight * belief).sum(0) - mean * self._fold(self.signs[None], 0)) / length
        return torch.stack([look, seen.sum(0) @ self.codes[0], _change_in_memory(now @ self.codes[1])])

    def _score_block(self, look: Tensor, first: int, last: int) -> tuple[Tensor, ...]:
        scores = look @ self.steps[first:last].T
        seen, signs, article = scores.cummax(0).values, self.signs[first:last], self.article[first:last]
        article = (article - article[:1]).expand_as(seen)
        of_article = torch.zeros_like(seen).scatter_add(1, article, seen / self.article_size[first:last])
        logits = SHARPNESS * scores + of_article.gather(1, article)
        top = logits.amax(1, keepdim=True)
        belief = (logits - top).exp()
        sums = belief.sum(1, keepdim=True), belief.square().sum(1, keepdim=True)
        return self._fold(seen * signs, first), self._fold(belief * signs, first), top, *sums

    def _fold(self, per_step: Tensor, first: int) -> Tensor:
        """Step i is added to column i % width; with the random signs, a count sketch."""
        width = len(self.corpus_mean)
        padded = pad(per_step, (first % width, -(first + per_step.shape[1]) % width))
        return padded.unflatten(1, (-1, width)).sum(1)


def _change_in_memory(now: Tensor) -> Tensor:
    """The increments of a moving average times its age."""
    fading = (1 - MEMORY) * MEMORY ** torch.arange(MEMORY_SEGMENTS - 1, -1, -1, device=now.device)
    channels = pad(now.T, (MEMORY_SEGMENTS - 1, 0))[None]
    memory = conv1d(channels, fading.expand(now.shape[1], 1, -1), groups=now.shape[1])[0].T
    aged = memory * (torch.arange(now.shape[0], device=now.device)[:, None] + FIRST_AGE).clamp(max=OLDEST_AGE)
    return aged - pad(aged, (0, 0, 1, -1))
