"""Timelines against annotations: `python -m benchmarks.timelines SPLIT CONFIG [KEY=VALUE ...]`.

It uses what the config has stored, so run `paprika pretrain` with the same settings first.
Choose with the split `validation`. Look at `test` only to report.
"""

import itertools
import sys
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.harness import report
from ray_paprika.pipeline import sources
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pipeline.predictor import Predictor
from ray_paprika.pretraining.adapter import Adapter
from ray_paprika.readers.annotations import AnnotatedVideo
from ray_paprika.readers.features import Video
from ray_paprika.settings.load import load_config
from ray_paprika.timelines.guide import Guide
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
    [(name, annotations)] = sources.all_annotations(config).items()
    files = sorted(sources.select_benchmark(config, name, annotations).files)
    return [
        Case(predictor.read(file), annotations.videos[file.id])
        for file in files
        if annotations.videos[file.id].split == split
    ]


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


def accuracy(name, predictor, cases):
    found = [predictor.timeline(case.video) for case in cases]
    known = [predictor.timeline(case.video, task=case.truth.task) for case in cases]
    right = sum(timeline.task == case.truth.task for case, timeline in zip(cases, found, strict=True))
    refused, cut = sum(one.task is None for one in found), sum(len(one.tasks) > 1 for one in found)
    report(f"{name}: tasks", f"{right} of {len(cases)}", f"{refused} refused, {cut} cut in two")
    report(f"{name}: segments named right", *segments(cases, found))
    report(f"{name}, task known: segments named right", *segments(cases, known))
    report(f"{name}, task known: F1 at 50%", f1_at_half(cases, known))
    report(f"{name}, task known: skipped steps, average precision", *skipped_steps(cases, known))


def odd_recordings(predictor, cases):
    backwards = [predictor(case.video.features[::-1]) for case in cases]
    report("Played backwards: refused", f"{sum(one.task is None for one in backwards)} of {len(cases)}")
    flagged = [predictor(case.video.features[::-1], case.truth.task).warning for case in cases]
    report("Played backwards, task known: warned of", f"{sum(map(bool, flagged))} of {len(cases)}")

    shuffled = [cases[number] for number in np.random.default_rng(0).permutation(len(cases))]
    pairs = [pair for pair in itertools.pairwise(shuffled) if pair[0].truth.task != pair[1].truth.task]
    joined = [predictor(np.concatenate([case.video.features for case in pair])).tasks for pair in pairs]
    right = sum(
        tasks == [case.truth.task for case in pair] for tasks, pair in zip(joined, pairs, strict=True)
    )
    noticed = sum(len(tasks) > 1 for tasks in joined)
    report("Two videos joined: both tasks right", f"{right} of {len(pairs)}", f"{noticed} cut")


def streams(predictor, cases):
    """At each annotated segment, the next step is the first one to start later that has not come yet."""
    named, offered = [], []
    for case in cases:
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


def main(split, path, *overrides):
    config = load_config(path, overrides)
    predictor = Predictor(config)
    cases, learnt = read_cases(predictor, split), predictor.guide
    guides = {"Articles alone": Guide(predictor.knowledge)}
    if learnt.model:
        untrained = Adapter.load(Pipeline(config).untrained.build() / "adapter")
        guides |= {"Untrained": Guide(predictor.knowledge, model=Trained(untrained)), "Trained": learnt}
    for name, guide in guides.items():
        predictor.guide = guide
        accuracy(name, predictor, cases)
    odd_recordings(predictor, cases[:MOST_ODD])
    streams(predictor, cases[:MOST_ODD])


if __name__ == "__main__":
    main(*sys.argv[1:])
