"""What the teacher and the judge are shown of an annotated video."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ray_paprika.planning.pictures import frames_at
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import Prompt
from ray_paprika.readers.annotations import AnnotatedVideo
from ray_paprika.readers.subtitles import Cue, spoken_during

SPEECH_MARGIN_SECONDS = 5  # people name a step a little before or after they do it
WORDS_PER_STEP = 80


class SourceVideo(NamedTuple):
    id: str
    annotation: AnnotatedVideo
    file: str | None
    cues: Sequence[Cue]

    @property
    def generic(self) -> Plan:
        steps = [step.name for step in self.annotation.steps]
        return Plan(id=self.id, objective=self.annotation.task, steps=steps)


def describe(video: SourceVideo, frames: int) -> Prompt:
    """The words spoken around each step, and frames from the first step's start to the last one's end."""
    times = np.array([step[:2] for step in video.annotation.steps])
    speech = spoken_during(list(video.cues), times + np.array([-1, 1]) * SPEECH_MARGIN_SECONDS)
    lines = [
        f"Said during step {number}: {' '.join(text.split()[:WORDS_PER_STEP])}"
        for number, text in enumerate(speech, start=1)
        if text
    ]
    if not video.file:
        return Prompt("\n".join(lines))
    moments = np.sort([times.min(), *times.mean(axis=1), times.max()])
    chosen = np.unique(np.linspace(0, len(moments) - 1, frames).round().astype(int))
    return Prompt("\n".join(lines), frames_at(video.file, moments[chosen].tolist()))
