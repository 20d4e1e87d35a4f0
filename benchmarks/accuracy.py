"""Downstream accuracy on the real data: `python -m benchmarks.accuracy SPLIT OUTPUT [kitchen|narration]`.

Choose with the split `validation`. Look at `test` only to report.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.harness import REAL_DATA, report
from ray_paprika.evaluation.estimates import Estimate, mean
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.settings.load import load_config
from ray_paprika.sweeps.runner import SweepRunner

SEEDS = [0, 1, 2]
TASKS = ("task_recognition", "step_recognition", "step_forecasting")
Variants = dict[str, dict[str, Any]]


def kitchen(output: Path) -> Variants:
    """With few labels, each recipe keeps the annotations of its first training video by name."""
    videos = json.loads((REAL_DATA / "kitchen/annotations.json").read_text())["database"]
    training = [name for name in sorted(videos) if videos[name]["subset"].startswith("train")]
    first = {videos[name]["class"]: name for name in reversed(training)}
    dropped = set(training) - set(first.values())
    few = output / "few-labels.json"
    few.write_text(json.dumps({"database": {name: videos[name] for name in videos if name not in dropped}}))
    return {"one annotated video per recipe": {"benchmarks.kitchen.annotations": str(few)}, "all": {}}


def narration(output: Path) -> Variants:
    config = load_config(REAL_DATA / "narration/config.yaml", {"output": output})
    videos = Pipeline(config).features.build().table("video_id")["video_id"].to_pylist()  # in random order
    shares = {"a quarter of the corpus": 4, "half of the corpus": 2}
    return {name: {"corpus.videos": videos[: len(videos) // n]} for name, n in shares.items()} | {"all": {}}


def measure(name: str, split: str, output: Path) -> None:
    """Each figure is the mean over both heads and the seeds, with its standard error over videos."""
    output.mkdir(parents=True, exist_ok=True)
    sweep = output / "accuracy.yaml"
    sweep.write_text(json.dumps({"seeds": SEEDS, "variants": DATA[name](output)}))
    runner = SweepRunner(str(REAL_DATA / name / "config.yaml"), str(sweep), [f"output={output}"])
    runner.run()
    found: dict[tuple[str, str], dict[str, list[Estimate]]] = defaultdict(lambda: defaultdict(list))
    for trial in runner.trials:
        for features in ("raw", "untrained", "pretrained"):
            for result in trial.work.comparison().of(features):
                found[trial.group, features][result.task].append(getattr(result, split))
    for (group, features), by_task in found.items():
        means = [mean(by_task[task]) for task in TASKS]
        report(
            f"{name}, {group}", features, " | ".join(f"{one.value:.1f} ± {one.error:.1f}" for one in means)
        )


DATA = {"kitchen": kitchen, "narration": narration}

if __name__ == "__main__":
    for chosen in sys.argv[3:] or DATA:
        measure(chosen, sys.argv[1], Path(sys.argv[2], chosen).absolute())
