"""How the belief adapter is trained. A label's chance is its article's, times its own within that article.

So a batch scores only its own articles' steps and a sample of other articles, however many there are.
`belief_targets.py` chooses them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from ray_paprika.hardware import cpu_has_bf16
from ray_paprika.labels.objectives import BELIEFS, Target
from ray_paprika.pretraining.adapters.belief_targets import Kinds
from ray_paprika.pretraining.adapters.memory import Memory
from ray_paprika.pretraining.batches import Batch

if TYPE_CHECKING:
    from ray_paprika.pretraining.adapters.beliefs import BeliefAdapter

SMOOTHING = 0.1
ARTICLE_WEIGHT = 0.15  # of the article's part in the loss of a step or a node
IMPOSSIBLE = -1e4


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

    question_of_target: Tensor

    def __init__(self, targets: Sequence[Target], hidden: int, step_width: int, article_width: int) -> None:
        super().__init__()
        self.kinds, self.bf16 = Kinds.of(targets), cpu_has_bf16()
        self.questions, self.task_keys = nn.ModuleDict(), nn.ParameterDict()  # by the target's number
        for number in self.kinds.corpus_tasks:
            self.task_keys[str(number)] = nn.Parameter(torch.zeros(targets[number].classes, article_width))
        # Targets that train the same belief share its question.
        names = [targets[number].belief or str(number) for number in self.kinds.steps]
        self.asked = list(dict.fromkeys(names))
        for name in self.asked:
            if name not in BELIEFS:
                self.questions[name] = Question(hidden, step_width)
        places = torch.tensor([self.asked.index(name) for name in names], dtype=torch.int64)
        self.register_buffer("question_of_target", places, persistent=False)

    def forward(self, adapter: "BeliefAdapter", batch: Batch) -> Tensor:
        device, kinds, losses = batch.features.device, self.kinds, {}
        memory = Memory(batch.positions, reach=len(batch["longest_video"]))
        with torch.autocast(device.type, torch.bfloat16, enabled=self.bf16 or device.type == "cuda"):
            reading = adapter.read(batch.features, memory, batch["partners"])
            for number in kinds.corpus_tasks:
                losses[number] = self._corpus_task_loss(reading, batch, number)
            if kinds.articles:
                of_articles = _article_losses(adapter, reading, batch)
                losses |= dict(zip(kinds.articles, of_articles.unbind(), strict=True))
            if kinds.steps:
                of_steps = self._step_losses(adapter, reading, batch)
                of_steps = of_steps + ARTICLE_WEIGHT * of_articles[: len(kinds.steps)]
                losses |= dict(zip(kinds.steps, of_steps.unbind(), strict=True))
        return torch.stack([losses[number] for number in range(len(losses))]) / batch.present.sum()

    def _step_losses(self, adapter: "BeliefAdapter", reading: Reading, batch: Batch) -> Tensor:
        """From a softmax over one article's steps, for each segment and target."""
        beliefs = dict(zip(BELIEFS, adapter.questions, strict=True))
        questions = [beliefs[name] if name in beliefs else self.questions[name] for name in self.asked]
        keys = adapter.steps.step_keys(batch["scored_steps"])
        logits = torch.cat([question(reading) @ keys.T for question in questions], 1)

        longest = len(batch["longest_article"])
        ranks = torch.arange(longest, device=keys.device)
        is_step = ranks < batch["sizes"][:, :, None]  # (segments, targets, ranks)
        first = batch["first_columns"] + len(keys) * self.question_of_target
        columns = (first[:, :, None] + ranks) * is_step
        chances = _smoothed(logits.gather(1, columns.flatten(1)).view_as(columns), is_step)

        places = batch["label_cells"] * longest + batch["label_ranks"]
        wanted = chances.new_zeros(chances.numel()).index_add(0, places, batch["label_shares"])
        return -(wanted.view_as(chances) * chances).sum((0, 2))

    def _corpus_task_loss(self, reading: Reading, batch: Batch, number: int) -> Tensor:
        keys = self.task_keys[str(number)].index_select(0, batch[f"tasks/{number}"])
        logits = reading.article_query[:, -keys.shape[1] :] @ keys.T
        chances = _smoothed(logits, batch[f"is_task/{number}"])
        places = batch[f"task_rows/{number}"] * len(keys) + batch[f"task_columns/{number}"]
        return -(chances.flatten().gather(0, places) * batch[f"task_shares/{number}"]).sum()


def _article_losses(adapter: "BeliefAdapter", reading: Reading, batch: Batch) -> Tensor:
    """What was learnt may know a video by heart, so only videos set aside can tell how far to trust it."""
    articles, is_article = batch["articles"], batch["is_article"]
    learnt = (reading.article_query @ adapter.steps.article_keys(articles).T).float()
    weighed = adapter.weighed(learnt.detach(), adapter.evidence.of_articles(reading.evidence, articles))
    chances = torch.where(
        batch["aside"][:, None], _log_chances(weighed, is_article), _smoothed(learnt, is_article)
    )
    return -(chances.gather(1, batch["article_columns"]) * batch["has_article"]).sum(0)


def _log_chances(logits: Tensor, is_class: Tensor) -> Tensor:
    return torch.where(is_class, logits.float(), IMPOSSIBLE).log_softmax(-1) * is_class


def _smoothed(logits: Tensor, is_class: Tensor) -> Tensor:
    """Log chances with label smoothing folded in, so that a label's loss is one look-up."""
    chances = _log_chances(logits, is_class)
    mean = chances.sum(-1, keepdim=True) / is_class.sum(-1, keepdim=True).clamp(min=1)
    return torch.lerp(chances, mean, SMOOTHING)
