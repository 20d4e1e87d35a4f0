"""A real video's timeline, also with two invented steps: `python -m benchmarks.invented_steps OUTPUT`.

OUTPUT holds the vectors that `benchmarks.encoders` kept.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.encoders import WRONG_STEPS
from benchmarks.harness import report
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.readers.features import Video
from ray_paprika.settings.schema import Predict
from ray_paprika.timelines.assembly import timeline_of
from ray_paprika.timelines.guide import Guide

ARTICLES = 50


def shown(video, texts, article):
    """The rows of `texts` that the timeline names, in its order."""
    count = len(article)
    names = [str(row) for row in article]
    knowledge = Knowledge(names, ["Task"] * count, np.zeros(count, int), np.arange(count), texts[article])
    timeline = timeline_of(Guide(knowledge), video, Predict(), None, None)
    return [int(stretch["headline"]) for stretch in timeline.steps if stretch["headline"]]


def main(output):
    for path in sorted(Path(output).glob("*/*s.npz")):
        stored, texts = np.load(path), np.load(path.parent / "texts.npy").astype(np.float32)
        video = Video("video", stored["features"].astype(np.float32), stored["times"])
        own, wrong = np.split(np.arange(len(texts)), [-WRONG_STEPS])
        random, invented = np.random.default_rng(0), 0
        for pair in random.permutation(wrong).reshape(ARTICLES, 2):
            article = np.insert(own, random.integers(0, len(own) + 1, 2), pair)
            invented += np.isin(pair, shown(video, texts, article)).sum()
        steps = " ".join(str(step + 1) for step in shown(video, texts, own))
        report(f"{path.parent.name}, {path.stem}", steps, f"{invented} of {WRONG_STEPS} invented steps shown")


if __name__ == "__main__":
    main(*sys.argv[1:])
