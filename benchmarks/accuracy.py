"""Accuracy on a COIN-format benchmark over five seeds: `python -m benchmarks.accuracy CONFIG SPLIT OUTPUT`.

Choose with the split `validation`. Look at `test` only to report.
"""

import statistics
import sys
from collections import defaultdict

import numpy as np

from benchmarks.harness import report
from ray_paprika.pipeline import sources
from ray_paprika.pipeline.predict import Predictor
from ray_paprika.readers.features import read_video
from ray_paprika.settings.load import load_config
from ray_paprika.store import storage
from ray_paprika.sweeps.runner import SweepRunner

SWEEP = """
seeds: [0, 1, 2, 3, 4]
variants:
  default: {}
  trained epochs only: {pretrain.start_competes: false}
  the same with the paper's heads: {pretrain.start_competes: false, pretrain.heads: paper}
  paper's adapter and heads: {pretrain.heads: paper, pretrain.adapter: paper, pretrain.epochs: 30}
"""


def downstream(config: str, split: str, output: str) -> None:
    storage.write_bytes(f"{output}/accuracy.yaml", SWEEP.encode())
    runner = SweepRunner(config, f"{output}/accuracy.yaml", [f"output={output}"])
    runner.run()
    found: dict[tuple[str, str], dict[int, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for trial in runner.trials:
        for name, features in [("raw", "raw"), ("untrained", "untrained"), (trial.group, "pretrained")]:
            for result in trial.work.comparison().of(features):
                found[name, result.task][trial.config.seed][result.head] = getattr(result, split).value
    for (name, task), seeds in found.items():
        means = [statistics.fmean(heads.values()) for heads in seeds.values()]
        by_head = [f"{head} {statistics.fmean(s[head] for s in seeds.values()):.1f}" for head in seeds[0]]
        report(
            f"{name}: {task}",
            f"{statistics.fmean(means):.1f} ± {statistics.stdev(means):.1f}",
            ", ".join(by_head),
        )


def timelines(path: str, split: str, output: str) -> None:
    """A segment is annotated if its middle lies in a step, and right if it has any such step's name."""
    config = load_config(path, [f"output={output}"])
    predictor, [(name, annotations)] = Predictor(config), sources.all_annotations(config).items()
    headlines, embeddings = predictor.knowledge.headlines, predictor.knowledge.embeddings
    decoded, matched, tasks = [], [], []
    for file in sources.select_benchmark(config, name, annotations).files:
        if (truth := annotations.videos[file.id]).split == split:
            video = read_video(file, embeddings.shape[1], config.corpus)
            timeline, best = predictor.timeline(video), (video.features @ embeddings.T).argmax(1)
            tasks.append(timeline.task == truth.task)
            for segment, middle, step in zip(timeline.segments, video.times.mean(1), best, strict=True):
                if names := {step.name for step in truth.steps if step.start <= middle < step.end}:
                    decoded.append(segment["headline"] in names)
                    matched.append(headlines[step] in names)
    detail = f"best match {np.mean(matched):.1%}; task right in {sum(tasks)} of {len(tasks)} videos"
    report("Timelines", f"{np.mean(decoded):.1%} of {len(decoded):,} segments", detail)


if __name__ == "__main__":
    timelines(*sys.argv[1:])
    downstream(*sys.argv[1:])
