"""How the belief adapter is trained. A label's chance is its article's, times its own within that article.

So a batch scores only its own articles' steps and a sample of other articles, however many there are.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.hardware import cpu_has_bf16
from ray_paprika.labels.objectives import BELIEFS, Target
from ray_paprika.pretraining.adapters.memory import Memory
from ray_paprika.pretraining.adapters.steps import Steps
from ray_paprika.pretraining.batches import Batch

if TYPE_CHECKING:
    from ray_paprika.pretraining.adapters.beliefs import BeliefAdapter

SMOOTHING = 0.1
ARTICLE_WEIGHT = 0.15  # of the article's part in the loss of a step or a node
SAMPLED_CLASSES = 256
MOST_ARTICLES = 64
ROUND_TO = 32


class Labels(NamedTuple):
    """One target's labels in a batch."""

    segments: Tensor  # that have any
    articles: Tensor  # one for each of those
    owner: Tensor  # for each label, its segment's place among those
    ranks: Tensor  # for each label, its step's place in the article


class Reading(NamedTuple):
    hidden: Tensor
    looks: Tensor  # (segments, 2, width): the segment's own, and that of the last few
    article_query: Tensor
    evidence: Tensor  # (segments, watched articles)


class Question(nn.Module):
    """A query for steps: a mixture of looks to meet their vectors, then a part for their learnt keys."""

    def __init__(self, hidden: int, step_width: int) -> None:
        super().__init__()
        self.learnt, self.mixture = nn.Linear(hidden, step_width), nn.Linear(hidden, 2)
        self.mixture.weight.data.zero_()
        self.mixture.bias.data = torch.tensor([0.2, 0.1])

    def forward(self, reading: Reading) -> Tensor:
        own, recent = self.mixture(reading.hidden).float().chunk(2, 1)
        look = torch.addcmul(own * reading.looks[:, 0], recent, reading.looks[:, 1])
        return torch.cat([look, self.learnt(reading.hidden)], 1)


class BeliefHeads(nn.Module):
    """Gives each target's loss: its cross-entropy, as a mean over each segment's labels."""

    def __init__(
        self,
        targets: Sequence[Target],
        knowledge: Knowledge,
        hidden: int,
        step_width: int,
        article_width: int,
    ) -> None:
        super().__init__()
        self.targets, self.bf16 = targets, cpu_has_bf16()
        self.step_of_node = StepOfClass(knowledge, knowledge.node_of_step)
        self.step_of_task = StepOfClass(knowledge, knowledge.task_of_step)
        self.questions, self.task_keys = nn.ModuleDict(), nn.ParameterDict()  # by the target's number
        for number, target in enumerate(targets):
            if target.kind == "corpus_task":
                self.task_keys[str(number)] = nn.Parameter(torch.zeros(target.classes, article_width))
            elif target.kind != "wikihow_task" and not target.belief:
                self.questions[str(number)] = Question(hidden, step_width)

    def forward(self, adapter: "BeliefAdapter", batch: Batch) -> Tensor:
        device, count = batch.features.device, len(batch.features)
        # A product of a shape that has not come up before costs a CPU several times as much.
        features = pad(batch.features, (0, 0, 0, -count % ROUND_TO))
        positions = pad(batch.positions, (0, -count % ROUND_TO))
        with torch.autocast(device.type, torch.bfloat16, enabled=self.bf16 or device.type == "cuda"):
            return self._losses(adapter, adapter.read(features, Memory(positions)), batch) / count

    def _losses(self, adapter: "BeliefAdapter", reading: Reading, batch: Batch) -> Tensor:
        steps, losses, labels = adapter.steps, {}, {}
        for number, (target, (rows, ids)) in enumerate(zip(self.targets, batch.labels, strict=True)):
            if target.kind == "corpus_task":
                keys, kept = self.task_keys[str(number)], ~batch.aside[rows]
                losses[number] = self._corpus_task_loss(keys, reading, rows[kept], ids[kept])
            else:
                labels[number] = self._in_one_article(steps, steps.article[batch.steps], target, rows, ids)

        votes = torch.zeros_like(steps.sizes)
        for found in labels.values():
            votes += torch.bincount(found.articles, minlength=len(votes))
        articles, column = _with_a_sample(votes > 0)
        of_articles = _article_chances(adapter, reading, articles, batch.aside)
        videos = int((batch.positions == 0).sum())
        scored = ScoredSteps(steps, votes, max(2 * videos, MOST_ARTICLES))

        for number, found in labels.items():
            target = self.targets[number]
            losses[number] = -of_articles[found.segments, column[found.articles]].sum()
            if target.kind != "wikihow_task":
                belief = target.belief and adapter.questions[BELIEFS.index(target.belief)]
                question = belief or self.questions[str(number)]
                losses[number] = ARTICLE_WEIGHT * losses[number] + scored.loss(question, reading, found)
        return torch.stack([losses[number] for number in sorted(losses)])

    def _in_one_article(self, steps: Steps, own: Tensor, target: Target, rows: Tensor, ids: Tensor) -> Labels:
        """A segment's labels in its `own` article or, if it has none there, in that of its first label."""
        if target.kind == "node":
            in_graph = ids < len(self.step_of_node.first)  # the background node has no step
            rows, ids = rows[in_graph], ids[in_graph]
        if target.kind != "step":
            ids = (self.step_of_node if target.kind == "node" else self.step_of_task)(ids, own[rows])
        segments, owner, counts = rows.unique_consecutive(return_inverse=True, return_counts=True)
        article = steps.article[ids]
        has_own = torch.bincount(owner[article == own[rows]], minlength=len(segments)) > 0
        articles = torch.where(has_own, own[segments], article[counts.cumsum(0) - counts])
        inside = article == articles[owner]
        return Labels(segments, articles, owner[inside], (ids - steps.starts[article])[inside])

    def _corpus_task_loss(self, keys: Tensor, reading: Reading, rows: Tensor, ids: Tensor) -> Tensor:
        tasks, column = _with_a_sample(torch.bincount(ids, minlength=len(keys)) > 0)
        chances = _smoothed(_log_softmax(reading.article_query[:, -keys.shape[1] :] @ keys[tasks].T))
        return -(chances[rows, column[ids]] / torch.bincount(rows)[rows]).sum()


class ScoredSteps:
    """The steps of the articles that a batch's labels name most. The bound matters where labels scatter."""

    def __init__(self, steps: Steps, votes: Tensor, most: int) -> None:
        leading = votes.topk(min(most, len(votes))).indices
        is_scored = torch.zeros_like(votes, dtype=torch.bool).index_fill(0, leading, True) & (votes > 0)
        self.sizes = steps.sizes * is_scored
        self.first_column = self.sizes.cumsum(0) - self.sizes
        chosen = steps.steps_of(is_scored)
        self.keys = steps.step_keys(pad(chosen, (0, ROUND_TO - len(chosen) % ROUND_TO)))
        self.logits: dict[nn.Module, Tensor] = {}

    def loss(self, question: nn.Module, reading: Reading, labels: Labels) -> Tensor:
        if question not in self.logits:
            self.logits[question] = question(reading) @ self.keys.T
        sizes = self.sizes[labels.articles][:, None]
        ranks = torch.arange(max(1, int(self.sizes.max())), device=sizes.device)
        is_step = ranks < sizes
        columns = (self.first_column[labels.articles][:, None] + ranks) * is_step
        logits = self.logits[question][labels.segments[:, None], columns]
        chances = _log_softmax(logits.masked_fill(~is_step, -1e4)) * is_step
        chances = torch.lerp(chances, chances.sum(1, keepdim=True) / sizes.clamp(min=1), SMOOTHING)
        shares = (sizes[labels.owner, 0] > 0) / torch.bincount(labels.owner)[labels.owner]
        return -(shares * chances[labels.owner, labels.ranks.clamp(max=len(ranks) - 1)]).sum()


class StepOfClass(nn.Module):
    """A node's or a task's step in a given article, else its first step."""

    first: Tensor
    pairs: Tensor
    step_of_pair: Tensor

    def __init__(self, knowledge: Knowledge, class_of_step: np.ndarray) -> None:
        super().__init__()
        first = np.unique(class_of_step, return_index=True)[1]
        pairs = knowledge.article_of_step.astype(np.int64) * len(first) + class_of_step
        pairs, step_of_pair = np.unique(pairs, return_index=True)
        for name, array in [("first", first), ("pairs", pairs), ("step_of_pair", step_of_pair)]:
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def forward(self, classes: Tensor, articles: Tensor) -> Tensor:
        wanted = articles * len(self.first) + classes
        place = torch.searchsorted(self.pairs, wanted).clamp(max=len(self.pairs) - 1)
        return torch.where(self.pairs[place] == wanted, self.step_of_pair[place], self.first[classes])


def _with_a_sample(is_label: Tensor) -> tuple[Tensor, Tensor]:
    """The classes that are labels and some others; and for each class, its place among those."""
    others = torch.randperm(len(is_label), device=is_label.device)[:SAMPLED_CLASSES]
    is_chosen = is_label.index_fill(0, others, True)
    return is_chosen.nonzero()[:, 0], is_chosen.cumsum(0) - 1


def _article_chances(adapter: "BeliefAdapter", reading: Reading, articles: Tensor, aside: Tensor) -> Tensor:
    """What was learnt may know a video by heart, so only videos set `aside` can tell how far to trust it."""
    learnt = (reading.article_query @ adapter.steps.article_keys(articles).T).float()
    watched, _ = adapter.evidence.groups(adapter.steps)
    evidence, is_sampled = torch.zeros_like(learnt), torch.isin(watched, articles)
    evidence[:, torch.searchsorted(articles, watched[is_sampled])] = reading.evidence[:, is_sampled]
    weighed = _log_softmax(adapter.weighed(learnt.detach(), evidence))
    return torch.where(
        pad(aside, (0, len(learnt) - len(aside)))[:, None], weighed, _smoothed(_log_softmax(learnt))
    )


def _log_softmax(logits: Tensor) -> Tensor:
    return logits.float().log_softmax(1)


def _smoothed(log_chances: Tensor) -> Tensor:
    """With label smoothing folded in, a label's loss is one look-up."""
    return torch.lerp(log_chances, log_chances.mean(1, keepdim=True), SMOOTHING)
