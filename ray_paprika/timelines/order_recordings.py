"""Annotated videos as orders of steps, and the preconditions that follow from annotations alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ray_paprika.graph.preconditions import Preconditions
from ray_paprika.labels.names import as_spelt_in, plain_name
from ray_paprika.readers.annotations import AnnotatedVideo, Step
from ray_paprika.timelines.order import Order
from ray_paprika.timelines.order_learning import Evidence, learn

LEAST_STEPS = 2  # a recording with fewer says nothing about order


def recordings_of(headlines: Sequence[str], videos: Iterable[Sequence[Step]]) -> list[list[int]]:
    """Each video's ranks by their starts. A step counts as often as it is listed, the earliest times."""
    namesakes = defaultdict(list)
    for rank, headline in enumerate(headlines):
        namesakes[plain_name(headline)].append(rank)
    recordings = []
    for steps in videos:
        unused = {name: iter(ranks) for name, ranks in namesakes.items()}
        ranks = [next(unused[as_spelt_in(step.name, namesakes)], None) for step in sorted(steps)]
        recordings.append([rank for rank in ranks if rank is not None])
    return sorted(recording for recording in recordings if len(recording) >= LEAST_STEPS)


def listed_steps(videos: Sequence[Sequence[Step]]) -> list[str]:
    """A task's steps by name. One that at least half of its videos repeat is listed again."""
    spelling = {plain_name(step.name): step.name for steps in videos for step in steps}
    visits = defaultdict(list)
    for steps in videos:
        for name, count in Counter(plain_name(step.name) for step in steps).items():
            visits[name].append(count)
    copies = {name: sorted(counts)[len(counts) // 2] for name, counts in visits.items()}
    return [spelling[name] for name in sorted(copies) for _ in range(copies[name])]


def learn_without_articles(videos: Iterable[AnnotatedVideo]) -> Preconditions:
    of_task = defaultdict(list)
    for video in videos:
        of_task[video.task].append(video.steps)
    titles: list[str] = []
    headlines: list[str] = []
    bounds, learnt = [0], {}
    for number, (task, own) in enumerate(sorted(of_task.items())):
        names = listed_steps(own)
        nothing_decoded = np.zeros((len(names), len(names)))
        learnt[number] = learn(Evidence(len(names), recordings_of(names, own), nothing_decoded, False))
        titles += [task] * len(names)
        headlines += names
        bounds.append(len(headlines))
    return Preconditions(titles, headlines, Order.of_learnt(np.array(bounds), learnt).direct)
