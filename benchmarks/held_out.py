"""Timelines of the videos to choose on: `python -m benchmarks.held_out OUTPUT kitchen|narration`.

Each is read by a predictor that has never seen it. No test video is among them.
"""

import csv
import sys
from pathlib import Path

from benchmarks.harness import REAL_DATA
from benchmarks.timelines import Case, measure, read_cases
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pipeline.predictor import Predictor
from ray_paprika.readers.annotations import read_benchmarks
from ray_paprika.runtime import session
from ray_paprika.settings.load import load_config

# The kitchen's step embeddings were fitted on some training videos. These are the ones that they fit best.
FLATTERED = (
    "1_14 1_28 10_24 10_42 12_6 12_26 12_41 13_31 13_45 15_30 15_37 16_10 16_27 17_10 17_20 18_28 18_49"
)
KITCHEN_FOLDS = 3


def held_out_cases(name: str, output: Path) -> list[tuple[Predictor, Case]]:
    """The validation videos, and the training videos, which leave the corpus fold by fold."""
    [annotations] = read_benchmarks(_config(name, output).benchmarks).values()
    videos = annotations.videos
    training = sorted(annotations.in_split("train"), key=lambda video: (videos[video].task, video))
    validation = annotations.in_split("validation")
    if name == "kitchen":
        fair = [video for video in training if video not in FLATTERED.split()]
        folds = [validation, *(set(fair[first::KITCHEN_FOLDS]) for first in range(KITCHEN_FOLDS))]
    else:  # its corpus hardly misses them, but a benchmark needs one training video
        folds = [validation | set(training[1:])]

    cases = []
    for number, fold in enumerate(folds):
        table = output / f"{name}-{number}.csv"
        _write_table(table, videos, fold)
        config = _config(
            name, output, f"benchmarks.{name}.format=table", f"benchmarks.{name}.annotations={table}"
        )
        pipeline = Pipeline(config)
        with session.in_place():
            for stage in (pipeline.model, pipeline.order, pipeline.examples):
                stage.build()
        predictor = Predictor(config)
        cases += [(predictor, case) for case in read_cases(predictor, "validation") if case.video.id in fold]
    return cases


def _config(name, output, *overrides):
    return load_config(REAL_DATA / name / "config.yaml", [f"output={output / name}", *overrides])


def _write_table(path, videos, fold):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["video", "task", "step", "start", "end", "split"])
        for name, video in videos.items():
            split = "validation" if name in fold else video.split
            writer.writerows(
                [name, video.task, step.name, step.start, step.end, split] for step in video.steps
            )


if __name__ == "__main__":
    measure(held_out_cases(sys.argv[2], Path(sys.argv[1]).absolute()))
