"""Preconditions from annotations alone."""

import os
from collections import Counter

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.graph.preconditions import Preconditions
from ray_paprika.readers.annotations import read_steps
from ray_paprika.settings.base import resolve_path
from ray_paprika.timelines.order_learning import MOST_STEPS
from ray_paprika.timelines.order_recordings import learn_without_articles

FORMATS = ("table", "coin", "crosstask")


def learn_preconditions(annotations: str | os.PathLike[str], format: str = "table") -> Preconditions:
    """Which steps of each task must come before which. Needs no articles, features, model or Ray.

    Videos that the annotations give to validation or test are left out.
    """
    if format not in FORMATS:
        raise UserError(f"The format must be one of {', '.join(FORMATS)}, not {format!r}.")
    videos = read_steps(resolve_path(annotations), format).videos.values()
    training = [video for video in videos if video.split == "train" and video.steps]
    if not training:
        raise UserError(f"{annotations} has no training video with steps. Annotate some.")
    distinct = {(video.task, step.key) for video in training for step in video.steps}
    for task, steps in Counter(task for task, _ in distinct).items():
        cure = "Give one step the same name in all videos."
        limits.refuse_above(MOST_STEPS, steps, "steps", f"The task {task!r}", cure)
    return learn_without_articles(training)
