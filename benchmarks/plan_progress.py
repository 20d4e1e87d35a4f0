"""What remains of videos cut at random: `python -m benchmarks.plan_progress SPLIT CONFIG [KEY=VALUE ...]`.

It uses what the config has stored, so first run `paprika pretrain` and `paprika graph` with these settings.
Choose with the split `validation`. Look at `test` only to report.
"""

import sys
from typing import NamedTuple

import numpy as np

from benchmarks.harness import report
from benchmarks.timelines import read_cases
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.stages.make import Planning
from ray_paprika.settings.load import load_config
from ray_paprika.timelines.guide import Guide

CUTS_PER_VIDEO = 4


class Cut(NamedTuple):
    video: int
    task: str
    features: np.ndarray  # up to the cut
    share: float  # of the whole video
    remaining: list[str]  # the annotated steps that end after the cut, by their start


def cuts_of(cases):
    rng = np.random.default_rng(0)
    for number, (video, truth) in enumerate(cases):
        ends, steps = video.times[:, 1], sorted(truth.steps, key=lambda step: step.start)
        possible = np.flatnonzero(ends < max((step.end for step in steps), default=0))
        for row in rng.permutation(possible)[:CUTS_PER_VIDEO]:
            remaining = [step.name for step in steps if step.end > ends[row]]
            yield Cut(number, truth.task, video.features[: row + 1], ends[row] / ends[-1], remaining)


def scores_of(cuts, plans):
    """For each video, the mean F1 of the remaining steps, and how often the plan's first step is the next."""
    rows = []
    for cut, steps in zip(cuts, plans, strict=True):
        wanted, given = set(cut.remaining), set(steps)
        rows.append([2 * len(wanted & given) / (len(wanted) + len(given)), steps[:1] == cut.remaining[:1]])
    videos = np.array([cut.video for cut in cuts])
    return 100 * np.array([np.array(rows)[videos == video].mean(0) for video in np.unique(videos)])


def with_errors(scores):
    errors = scores.std(0, ddof=1) / len(scores) ** 0.5
    return ", ".join(f"{mean:.1f} ± {error:.1f}" for mean, error in zip(scores.mean(0), errors, strict=True))


def main(split, path, *overrides):
    config = load_config(path, overrides)
    predictor = Planning(config, None).predictor
    cuts, learnt, knowledge = (
        list(cuts_of(read_cases(predictor, split))),
        predictor.guide,
        predictor.knowledge,
    )
    if not (learnt.model and predictor.learnt.order):
        sys.exit("These settings have no trained model or no preconditions.")

    def plans_with(guide):
        planning = Planning(config, None)
        planning.predictor.guide = guide
        return [planning(Plan(id="", objective=cut.task, steps=[]), cut.features)["steps"] for cut in cuts]

    steps = list(zip(knowledge.titles, knowledge.headlines, strict=True))
    articles = [[headline for title, headline in steps if title == cut.task] for cut in cuts]
    plans = {
        "Trained model and learnt preconditions": plans_with(learnt),
        "Trained model, written order": plans_with(Guide(knowledge, model=learnt.model)),
        "Articles alone": plans_with(Guide(knowledge)),
        "The article from the same share of time": [
            article[int(cut.share * len(article)) :] for cut, article in zip(cuts, articles, strict=True)
        ],
        "The whole article": articles,
    }
    scores = {name: scores_of(cuts, made) for name, made in plans.items()}
    first = next(iter(scores.values()))
    report(f"{len(cuts)} cuts of {len(first)} videos", "F1, first step right", "the first row's lead")
    for name, own in scores.items():
        report(name, with_errors(own), with_errors(first - own))


if __name__ == "__main__":
    main(*sys.argv[1:])
