"""Timelines against annotations: `python -m benchmarks.timelines SPLIT CONFIG [KEY=VALUE ...]`.

It uses what the config has stored, so run `paprika pretrain` with the same settings first.
Choose with `held_out.py`. Look at `test` only to report.
"""

import copy
import dataclasses
import functools
import sys
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.harness import report
from ray_paprika.labels.names import as_spelt_in, plain_name
from ray_paprika.pipeline import sources
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pipeline.predictor import Predictor
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.readers.annotations import AnnotatedVideo, read_benchmarks
from ray_paprika.readers.features import Video
from ray_paprika.timelines.guide import Guide
from ray_paprika.timelines.order_recordings import recordings_of
from ray_paprika.timelines.trained import Trained

BINS = 10
MOST_ODD = 24  # videos that are also played backwards, joined and streamed


class Case(NamedTuple):
    video: Video
    truth: AnnotatedVideo

    def names(self):
        """For each segment, the steps in which its middle lies."""
        steps = self.truth.steps
        return [
            {step.name for step in steps if step.start <= at < step.end} for at in self.video.times.mean(1)
        ]


def read_cases(predictor, split):
    config = predictor.config
    [(name, annotations)] = read_benchmarks(config.benchmarks).items()
    files = sorted(sources.select_benchmark(config, name, annotations).files)
    chosen = [(file, annotations.videos[file.id]) for file in files]
    return [
        Case(predictor.read(file), _worded_as_in(predictor.knowledge, truth))
        for file, truth in chosen
        if truth.split == split
    ]


def _worded_as_in(knowledge, truth):
    """An annotation may be off by a letter."""
    own = zip(knowledge.titles, knowledge.headlines, strict=True)
    headlines = {plain_name(headline): headline for title, headline in own if title == truth.task}
    steps = [step._replace(name=headlines[as_spelt_in(step.name, headlines)]) for step in truth.steps]
    return dataclasses.replace(truth, steps=steps)


def calibration_error(chances, right):
    bins = np.minimum(np.array(chances) * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, np.subtract(chances, right))).sum() / len(bins)


def segments(cases, timelines):
    """An annotated segment is right if it has the name of any of its steps; idle or refused is wrong."""
    rows = [
        (number, segment, names)
        for number, (case, timeline) in enumerate(zip(cases, timelines, strict=True))
        for segment, names in zip(timeline.segments, case.names(), strict=True)
    ]
    video, right = np.array([(number, row["headline"] in names) for number, row, names in rows if names]).T
    error = np.linalg.norm(np.bincount(video, right - right.mean())) / len(right)
    judged = [(row, names) for _, row, names in rows if row["confidence"] is not None]
    is_right = [row["headline"] in (names or {None}) for row, names in judged]
    off = calibration_error([row["confidence"] for row, _ in judged], is_right)
    named = [
        (row["confidence"], row["headline"] in names) for row, names in judged if names and row["headline"]
    ]
    off_in_steps = calibration_error(*zip(*named, strict=True))
    idle = [not names for row, names in judged if row["headline"] is None]
    return (
        f"{right.mean():.1%} ± {100 * error:.1f} of {len(right):,}",
        f"calibration error {off:.3f}, on annotated segments {off_in_steps:.3f}; "
        f"{len(idle)} called idle, {sum(idle)} rightly, of {sum(not names for _, names in judged)}",
    )


def f1_at_half(cases, timelines):
    """A stretch is right if it shares half of its union with an unused annotated step of its name."""
    hits = total = 0
    for case, timeline in zip(cases, timelines, strict=True):
        left = list(case.truth.steps)
        stretches = [row for row in timeline.steps if row["headline"]]
        total += len(left) + len(stretches)
        for row in stretches:
            for step in left:
                shared = min(row["end"], step.end) - max(row["start"], step.start)
                union = max(row["end"], step.end) - min(row["start"], step.start)
                if step.name == row["headline"] and shared >= union / 2:
                    left.remove(step)
                    hits += 1
                    break
    return f"{200 * hits / total:.1f}"


def skipped_steps(cases, timelines):
    rows = [
        (
            row["chance_done"],
            row["status"] == "skipped",
            all(step.name != row["headline"] for step in case.truth.steps),
        )
        for case, timeline in zip(cases, timelines, strict=True)
        for row in timeline.checklist
    ]
    done, flagged, skipped = np.array(rows).T
    return (
        f"{average_precision_score(skipped, -done):.2f}",
        f"chance {skipped.mean():.2f}; {flagged.sum():.0f} called skipped, {flagged @ skipped:.0f} rightly, "
        f"of {skipped.sum():.0f}; calibration error {calibration_error(done, 1 - skipped):.3f}",
    )


def out_of_order(pairs, timelines):
    """Against the annotated order, judged by the same preconditions."""
    called = right = true = 0
    for (predictor, case), timeline in zip(pairs, timelines, strict=True):
        headlines = [row["headline"] for row in timeline.checklist]
        performed = next(iter(recordings_of(headlines, [case.truth.steps])), [])
        broken = predictor.guide.order.violations(predictor.article_of(case.truth.task), performed)
        flagged = {rank for rank, row in enumerate(timeline.checklist) if row["status"] == "out_of_order"}
        called, right, true = called + len(flagged), right + len(flagged & broken.keys()), true + len(broken)
    return f"{called} called, {right} rightly, of {true}"


def accuracy(name, pairs):
    cases = [case for _, case in pairs]
    found = [predictor.timeline(case.video) for predictor, case in pairs]
    known = [predictor.timeline(case.video, task=case.truth.task) for predictor, case in pairs]
    right = sum(timeline.task == case.truth.task for case, timeline in zip(cases, found, strict=True))
    refused, cut = sum(one.task is None for one in found), sum(len(one.tasks) > 1 for one in found)
    report(f"{name}: tasks", f"{right} of {len(cases)}", f"{refused} refused, {cut} cut in two")
    report(f"{name}: segments named right", *segments(cases, found))
    report(f"{name}, task known: segments named right", *segments(cases, known))
    report(f"{name}, task known: F1 at 50%", f1_at_half(cases, known))
    report(f"{name}, task known: skipped steps, average precision", *skipped_steps(cases, known))
    report(f"{name}, task known: out of order", out_of_order(pairs, known))


def backwards(name, pairs):
    found = [predictor(case.video.features[::-1]) for predictor, case in pairs]
    refused, warned = sum(one.task is None for one in found), sum(bool(one.warning) for one in found)
    deviations = [sum(row["status"] != "done" for row in one.checklist) for one in found if not one.warning]
    others = f"{warned - refused} more warned of; deviations of the rest: {deviations}"
    report(f"{name}, played backwards: refused", f"{refused} of {len(pairs)}", others)


def joined(pairs):
    """Each video is followed by a random one of another task."""
    random, right, cut = np.random.default_rng(0), 0, 0
    for predictor, case in pairs:
        others = [other for its, other in pairs if its is predictor and other.truth.task != case.truth.task]
        other = others[random.integers(len(others))]
        tasks = predictor(np.concatenate([case.video.features, other.video.features])).tasks
        right += tasks == [case.truth.task, other.truth.task]
        cut += len(tasks) > 1
    report("Two videos joined: both tasks right", f"{right} of {len(pairs)}", f"{cut} cut")


def streams(pairs):
    """At each annotated segment, the next step is the first one to start later that has not come yet."""
    named, offered = [], []
    for predictor, case in pairs:
        stream = predictor.stream()
        for row, names, (_, end) in zip(case.video.features, case.names(), case.video.times, strict=True):
            moment = stream.push(row)
            begun = {step.name for step in case.truth.steps if step.start < end}
            later = [step.name for step in case.truth.steps if step.name not in begun]
            if names:
                named.append(moment.headline in names)
            if names and later:
                offered.append(later[0] in [step["headline"] for step in moment.next_steps])
    report(
        "Live: segments named right", f"{np.mean(named):.1%}", f"next step among three {np.mean(offered):.1%}"
    )


def with_guide(predictor, guide):
    other = copy.copy(predictor)
    other.guide = guide
    return other


@functools.cache
def articles_alone(predictor):
    return with_guide(predictor, Guide(predictor.knowledge))


@functools.cache
def untrained(predictor):
    adapter = Adapter.load(Pipeline(predictor.config).untrained.build() / "adapter")
    return with_guide(predictor, Guide(predictor.knowledge, model=Trained(adapter)))


def measure(pairs):
    """Each pair is a predictor that has learnt from a corpus, and a case."""
    for name, variant in {
        "Articles alone": articles_alone,
        "Untrained": untrained,
        "Trained": lambda same: same,
    }.items():
        varied = [(variant(predictor), case) for predictor, case in pairs]
        accuracy(name, varied)
        backwards(name, varied[:MOST_ODD])
    joined(pairs[:MOST_ODD])
    streams(pairs[:MOST_ODD])


def main(split, path, *overrides):
    predictor = Predictor.load(path, *overrides)
    if not predictor.model:
        sys.exit("Run `paprika pretrain` with these settings first.")
    measure([(predictor, case) for case in read_cases(predictor, split)])


if __name__ == "__main__":
    main(*sys.argv[1:])
