"""Following a video while it is recorded. Time and memory per segment do not grow with its length."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from ray_paprika.readers.features import features_of
from ray_paprika.settings.schema import Config
from ray_paprika.timelines.checklist import likely_next
from ray_paprika.timelines.choosing import Choice
from ray_paprika.timelines.cutting import parts_of
from ray_paprika.timelines.decoding import IDLE, with_beliefs
from ray_paprika.timelines.guide import Guide
from ray_paprika.timelines.histories import Histories, advance, weights_of_moves
from ray_paprika.timelines.moves import Moves, with_one_idle
from ray_paprika.timelines.paths import worth_of
from ray_paprika.timelines.timeline import Row
from ray_paprika.timelines.weights import FITTED

WINDOW = 200  # segments that give the setting and the task
LAG = 8  # segments that are read again with each new one, since the setting is known better by then
CHOOSE_EVERY = 6  # segments
KEPT_MOVES = 400


@dataclass(frozen=True)
class Moment:
    """What is known after one segment. `step_id` and `headline` are None where no step is going on."""

    segment: int
    start: float
    end: float
    task: str | None  # None where no article fits
    fit: float | None
    step_id: int | None
    headline: str | None
    confidence: float | None
    next_steps: list[Row]  # step_id, headline, confidence
    done: list[Row]  # step_id, headline, chance_done


class LiveVideo:
    def __init__(self, guide: Guide, config: Config, given: int | None) -> None:
        self._guide, self._config = guide, config
        self._among = None if given is None else guide.namesakes(given)
        self._window: deque[np.ndarray] = deque(maxlen=WINDOW)
        self._count = 0
        self._choice = Choice(-1, 0, None, np.empty(0))
        self._model_state: Any = None
        self._task_start = 0  # the segment at which the current task began
        self._settled_up_to = 0
        self._settled = Histories.at_start(1)

    def push(self, features: Any) -> Moment:
        """Takes the next segment's features, or the next few as (segments, width). Describes the last."""
        if np.ndim(features) == 1:
            features = features[None] if hasattr(features, "shape") else [features]
        rows = features_of(features, self._guide.knowledge.embeddings.shape[1])
        moments = [self._push(row) for row in rows]
        return moments[-1]

    def _push(self, row: np.ndarray) -> Moment:
        self._window.append(row.copy())
        self._count += 1
        if self._count <= LAG or self._count % CHOOSE_EVERY == 0:
            self._choose()
        histories = self._follow()
        steps = self._guide.steps(self._choice.article)
        chances = with_one_idle(np.bincount(histories.states, histories.chances, 2 * len(steps))[None])
        if self._guide.model:
            beliefs, self._model_state = self._guide.model.steps(row[None], steps, self._model_state)
            chances = with_beliefs(chances, beliefs, FITTED.unfinished_blend)
        return self._moment(histories, chances[0])

    def _choose(self) -> None:
        # From the whole window, so that a wrong change of task can be undone.
        features, chooser = np.array(self._window), self._guide.chooser
        if self._among is None:
            rows, choice = parts_of(chooser, features, False, self._config.predict.min_fit)[-1]
        else:
            rows, choice = slice(0, None), chooser.choose(features, False, self._among)
        if choice.article != self._choice.article:
            self._task_start = self._settled_up_to = self._count - len(features) + rows.start
            self._settled = Histories.at_start(len(self._guide.steps(choice.article)))
        self._choice = choice

    def _of_this_task(self) -> np.ndarray:
        return np.array(self._window)[self._task_start - self._count :]

    def _follow(self) -> Histories:
        """Goes on from the settled histories, and settles those that are now `LAG` segments old."""
        features, article = self._of_this_task(), self._choice.article
        moves = Moves(self._guide.evidence(features, article, whole=False), FITTED.unfinished)
        preconditions, histories = self._guide.order.preconditions(article), self._settled
        for segment in range(self._settled_up_to, self._count):
            row = segment - self._count + len(features)
            is_first = segment == self._task_start
            weights = weights_of_moves(histories, moves, FITTED.unfinished_recall, row, is_first)
            histories, _ = advance(histories, weights, preconditions, KEPT_MOVES)
            if segment < self._count - LAG:
                self._settled, self._settled_up_to = histories, segment + 1
        return histories

    def _moment(self, histories: Histories, chances: np.ndarray) -> Moment:
        guide, settings, (article, of_article, fit, _) = self._guide, self._config.predict, self._choice
        segment, seconds = self._count - 1, self._config.corpus.segment_seconds
        when = segment, segment * seconds, self._count * seconds
        if self._among is None and fit is not None and fit < settings.min_fit:
            return Moment(*when, None, fit, None, None, None, [], [])

        step = int(worth_of(chances).argmax())
        if step == len(chances) - 1:
            named, confidence = guide.named(article, None), chances[IDLE]
        else:
            named, confidence = guide.named(article, step), chances[step] * of_article
        following = likely_next(guide.order, article, histories)
        done = np.minimum(histories.chances @ histories.done, 1).tolist()
        return Moment(
            *when,
            guide.title(article),
            fit,
            named["step_id"],
            named["headline"],
            min(float(confidence), 1.0),
            [guide.named(article, rank) | {"confidence": chance} for rank, chance in following],
            [
                guide.named(article, rank) | {"chance_done": chance}
                for rank, chance in enumerate(done)
                if chance >= settings.min_chance_done
            ],
        )
