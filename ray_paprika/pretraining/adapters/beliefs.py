"""The default adapter: a causal sequence model that says what it believes.

A gated recurrent layer reads the video so far. From it come a chance for each article, and within an
article a chance for each step to be going on `now` and to lie just `ahead`. Only the likeliest articles'
steps are ever scored. The output adds up three parts:

- the belief about the current step, through a random code for each node;
- the segment's look: its features less the mean of the earlier ones, which removes the room and the light;
- the change in a fading sum of both beliefs. It is a change so that its mean over a stretch of video, which
  is what a pooling head takes, tells where that stretch ended.

For a small corpus, the fixed summary of `summary.py` is added.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, normalize

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.labels.objectives import BELIEFS, Target
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.pretraining.adapters.belief_heads import BeliefHeads, Question, Reading
from ray_paprika.pretraining.adapters.belief_targets import BeliefTargets
from ray_paprika.pretraining.adapters.evidence import Evidence
from ray_paprika.pretraining.adapters.memory import Memory, State
from ray_paprika.pretraining.adapters.steps import PLACES, Steps, bumps, names_of
from ray_paprika.pretraining.adapters.summary import Summary, summary_parts, summary_weight
from ray_paprika.pretraining.batches import Arrange
from ray_paprika.settings.schema import Pretrain

LARGEST_LOGIT = 40
FIRST_TRUST = 1.0, 0.3  # in what was learnt about articles, and in the evidence for them
TRUST_PACE = 8  # these two must move further than any other weight
CHUNK = 128  # segments encoded at once
CODE_BOOKS = 1021, 1031  # two primes, so that a million nodes each get another pair of codes


@dataclass(frozen=True)
class Design:
    """Stored with each adapter. Chosen on the validation videos of the kitchen and the narration data."""

    hidden: int = 192
    step_width: int = 96
    article_width: int = 128
    input_dropout: float = 0.5
    dropout: float = 0.3
    mixed_in: float = 0.3  # in training, this much of a random other segment is added to each
    longest_mean: int = 400  # segments
    shortlist: int = 8  # articles
    sharpness: float = 0.75
    look_weight: float = 0.6
    change_weight: float = 0.6
    change_memory: float = 0.9
    oldest_age: int = 100
    summary_weight: float = 0


class Beliefs(NamedTuple):
    articles: Tensor  # (segments, articles): chances
    steps: Tensor  # the steps of the likeliest articles
    chances: Tensor  # (segments, BELIEFS, those steps), given the step's article
    weights: Tensor  # (segments, those steps): its article's chance, fading out at the shortlist's end


class BeliefAdapter(Adapter):
    replayable = True
    mean: Tensor
    spread: Tensor
    codes: Tensor

    def __init__(self, kind: str, width: int, article_sizes: Sequence[int], **design: Any) -> None:
        self.design = Design(**design)
        super().__init__(kind, width, article_sizes=list(article_sizes), **asdict(self.design))
        hidden, step_width, article_width = (
            self.design.hidden,
            self.design.step_width,
            self.design.article_width,
        )
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("codes", torch.randn(sum(CODE_BOOKS), width) / 2**0.5)
        self.steps = Steps(width, article_sizes, step_width, article_width)
        self.entry, self.clock = nn.Linear(2 * width, hidden), nn.Linear(PLACES, hidden)
        self.gates, self.recall = nn.Linear(hidden, 2 * hidden), nn.Linear(hidden, hidden)
        self.gates.bias.data[:hidden] = torch.linspace(-1, 3, hidden)  # from a short memory to a long one
        self.questions = nn.ModuleList(Question(hidden, step_width) for _ in BELIEFS)
        self.setting_query = nn.Linear(width, article_width, bias=False)
        self.hidden_query = nn.Linear(hidden, article_width)
        self.centre_weight = nn.Parameter(torch.ones(()))
        self.evidence = Evidence(self.steps.article)
        self.summary = Summary() if self.design.summary_weight else None
        self.trust = nn.Parameter(torch.tensor(FIRST_TRUST).log() / TRUST_PACE)

    @classmethod
    def create(cls, settings: Pretrain, knowledge: Knowledge, videos: Sequence[np.ndarray]) -> Self:
        adapter = cls(
            settings.adapter,
            videos[0].shape[1],
            np.diff(knowledge.article_bounds).tolist(),
            hidden=settings.hidden,
            summary_weight=summary_weight(len(videos)),
        )
        adapter.steps.fill(knowledge)
        rows = torch.tensor(np.concatenate(videos))
        adapter.mean.copy_(rows.mean(0))
        adapter.spread.fill_(float((rows - adapter.mean).square().mean().sqrt()) or 1)
        return adapter._watching(videos)

    def for_articles(self, knowledge: Knowledge, videos: Sequence[np.ndarray]) -> Self:
        sizes = np.diff(knowledge.article_bounds).tolist()
        other = type(self)(**self.description | {"article_sizes": sizes})
        weights = self.state_dict().items()
        shared = {name: value for name, value in weights if not name.startswith(("steps.", "evidence."))}
        other.load_state_dict(shared, strict=False)
        other.steps.fill(knowledge)
        other.steps.learn_from(self.steps)
        return other._watching(videos)

    @torch.no_grad()
    def _watching(self, videos: Sequence[np.ndarray]) -> Self:
        self.eval()
        readings = (self.read(video, Memory.following(None, video)) for video in map(torch.tensor, videos))
        looks = [reading.looks[:, 0] for reading in readings]
        self.evidence.fit(self.steps, torch.cat(looks))
        if self.summary:
            self.summary.fit([self._summary_parts(look, Memory.following(None, look)) for look in looks])
        return self

    @classmethod
    def arrangement(cls, targets: Sequence[Target], knowledge: Knowledge) -> Arrange:
        return BeliefTargets(targets, knowledge)

    def heads(self, targets: Sequence[Target], settings: Pretrain, knowledge: Knowledge) -> nn.Module:
        design = self.design
        return BeliefHeads(targets, design.hidden, design.step_width, design.article_width)

    def forward(self, features: Tensor) -> Tensor:
        return self._encode(features, Memory.following(None, features))

    def advance(self, features: Tensor, state: State | None) -> tuple[Tensor, State | None]:
        encoded = []
        for chunk, memory in _chunks(features, state):
            encoded.append(self._encode(chunk, memory))
        return torch.cat(encoded), memory.state

    def read(self, features: Tensor, memory: Memory, partners: Tensor | None = None) -> Reading:
        """All that is known at each segment, before any step is looked at. Training mixes in `partners`."""
        design, unit = self.design, self.width**0.5
        centred = (features - self.mean) / self.spread
        if partners is not None:
            centred = centred.add(centred.index_select(0, partners), alpha=design.mixed_in)
        age = memory.positions.clamp(max=design.longest_mean)[:, None]
        setting = memory.mean("setting", centred, design.longest_mean)
        earlier = setting * (age + 1) - centred
        look = normalize(centred - earlier / (age + 2), eps=0.1) * unit  # the corpus counts as two segments
        recent = memory.fading("recent", look, torch.full_like(age, 0.7, dtype=look.dtype))

        seen = self._dropped(torch.ones_like(look[:1]).expand_as(look), design.input_dropout)
        hidden = self.entry(torch.cat([centred * seen, look * seen], 1)).float()
        hidden = hidden + self.clock(bumps(age[:, 0].log1p(), 5.5, 0.8))
        gates, news = self.gates(self._dropped(gelu(hidden), design.dropout)).float().chunk(2, 1)
        hidden = hidden + 2 * self.recall(memory.fading("hidden", news, gates.sigmoid()))
        hidden = self._dropped(gelu(layer_norm(hidden, hidden.shape[1:])), design.dropout)

        setting = normalize(setting, eps=0.1) * unit
        learnt = memory.mean("article", self.hidden_query(hidden).float(), design.longest_mean)
        learnt = learnt + self.setting_query(setting * seen)
        fixed = self.centre_weight * setting
        evidence = memory.mean("evidence", self.evidence(self.steps, look), design.longest_mean)
        evidence = (age + 1).sqrt() * evidence
        certainty = (age + 1) / (age + 6)  # a mean of few segments says less
        return Reading(
            hidden, torch.stack([look, 2 * recent], 1), certainty * torch.cat([fixed, learnt], 1), evidence
        )

    def weighed(self, learnt: Tensor, evidence: Tensor) -> Tensor:
        """The articles' logits."""
        in_learnt, in_evidence = (TRUST_PACE * self.trust).exp()
        return in_learnt * learnt + in_evidence * evidence

    def beliefs(self, reading: Reading) -> Beliefs:
        count = len(self.steps.sizes)
        every = torch.arange(count, device=self.mean.device)
        keys, evidence = self.steps.article_keys(every), self.evidence.of_articles(reading.evidence, every)
        articles = self.weighed(reading.article_query @ keys.T, evidence).softmax(1)
        # Less the chance of the best article left out, a weight does not jump when the shortlist changes.
        left_out = (
            0 if count <= self.design.shortlist else articles.topk(self.design.shortlist + 1).values[:, -1:]
        )
        weights = (articles - left_out).relu()
        steps = self.steps.steps_of(weights.amax(0) > 0)
        article = self.steps.article[steps]
        odds = self.step_logits(reading, steps).exp()
        totals = odds.new_zeros(*odds.shape[:2], count).index_add(2, article, odds)
        chances = odds / totals.index_select(2, article)
        return Beliefs(articles, steps, chances, weights[:, article])

    def step_logits(self, reading: Reading, steps: Tensor) -> Tensor:
        """(segments, BELIEFS, steps). A softmax over one article's steps gives their chances in it."""
        queries = torch.stack([question(reading) for question in self.questions], 1)
        return (queries @ self.steps.step_keys(steps).T).clamp(-LARGEST_LOGIT, LARGEST_LOGIT)

    def knows(self, knowledge: Knowledge) -> bool:
        """Whether its step ids are those of these articles."""
        return torch.equal(self.steps.names.cpu(), names_of(knowledge))

    def likeliest_steps(self, features: Tensor) -> Tensor:
        found = []
        for chunk, memory in _chunks(features, None):
            beliefs = self.beliefs(self.read(chunk, memory))
            found.append(beliefs.steps[(beliefs.chances[:, 0] * beliefs.weights).argmax(1)])
        return torch.cat(found)

    def _encode(self, features: Tensor, memory: Memory) -> Tensor:
        design, reading = self.design, self.read(features, memory)
        beliefs = self.beliefs(reading)
        nodes, (first_book, second_book) = self.steps.nodes[beliefs.steps], CODE_BOOKS
        codes = self.codes[nodes % first_book] + self.codes[first_book + nodes % second_book]
        joint = beliefs.chances * beliefs.weights[:, None]
        sharpened = normalize(joint**design.sharpness, dim=2, eps=1e-3)
        now, ahead = sharpened[:, 0] @ codes, sharpened[:, 1] @ codes  # older torch cannot export one product

        # Flipping and rolling give each part other codes.
        both = now.flip(1) + ahead.roll(1, 1)
        change = memory.change("both", both, design.change_memory, design.oldest_age)
        look = reading.looks[:, 0]
        encoded = now + design.look_weight * look + design.change_weight * change
        if self.summary:
            encoded = encoded + design.summary_weight * self.summary(self._summary_parts(look, memory))
        return encoded

    def _summary_parts(self, look: Tensor, memory: Memory) -> Tensor:
        scores = self.evidence.scores(self.steps, look).T
        return summary_parts(look, scores, self.evidence.group, self.codes[: scores.shape[1]], memory)

    def _dropped(self, values: Tensor, share: float) -> Tensor:
        """As nn.Dropout, which is several times slower on a CPU."""
        return values * ((torch.rand_like(values) > share) / (1 - share)) if self.training else values


def _chunks(features: Tensor, state: State | None) -> Iterator[tuple[Tensor, Memory]]:
    """Each chunk's memory starts from what the caller left in the one before."""
    for chunk in features.split(CHUNK):
        memory = Memory.following(state, chunk)
        yield chunk, memory
        state = memory.state
