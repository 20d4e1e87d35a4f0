"""Whole commands, as a user waits for them."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import REAL_DATA, corpus, median_seconds, paprika, report
from ray_paprika.pipeline.predictor import Predictor
from ray_paprika.pretraining.adapters.beliefs import BeliefAdapter
from ray_paprika.settings.load import load_config
from ray_paprika.timelines.guide import Guide
from ray_paprika.timelines.trained import Trained

SEGMENTS_PER_HOUR = 375
QUICK_SWEEP = Path(__file__).parents[1] / "tune_configs/quick.yaml"


def commands(folder: Path) -> None:
    ask = [sys.executable, "-m", "ray_paprika", "--help"]
    report("`paprika --help`", f"{median_seconds(lambda: subprocess.check_output(ask), 5):.2f} s")
    report("`paprika demo`", f"{paprika('demo', f'output={folder}/demo').seconds:.0f} s")

    # Trials of no epochs and almost no evaluation: what is left is their overhead.
    def sweep(trials: int) -> float:
        idle = "pretrain.epochs: 0, evaluate: {epochs: 1, heads: mlp, tasks: task_recognition}"
        (folder / "idle.yaml").write_text(
            f"settings: {{{idle}}}\ngrid: {{pretrain.head_width: {[*range(trials, 2 * trials)]}}}"
        )
        return paprika("sweep", folder / "demo/data/config.yaml", folder / "idle.yaml").seconds

    sweep(1)  # evaluates the raw features, which later sweeps reuse
    few, many = sweep(4), sweep(24)
    report(
        "A sweep's cost per added trial",
        f"{(many - few) / 20:.1f} s",
        f"4 idle trials: {few:.0f} s; 24: {many:.0f} s",
    )


def kitchen(folder: Path) -> None:
    config = REAL_DATA / "kitchen/config.yaml"
    if not config.exists():
        return report("Kitchen data", "skipped", f"{config} is absent")
    report("`paprika run`, kitchen data", f"{paprika('run', config, f'output={folder}/run').seconds:.0f} s")
    report("The same again", f"{paprika('run', config, f'output={folder}/run').seconds:.1f} s")
    report(
        "`quick.yaml`, kitchen data",
        f"{paprika('sweep', config, QUICK_SWEEP, f'output={folder}/sweep').seconds:.0f} s",
    )


def inference(folder: Path) -> None:
    config = load_config(corpus(folder, 100), [f"output={folder}/out"])
    predictor = Predictor(config)
    knowledge, steps = predictor.knowledge, predictor.guide.steps(0)
    shown = knowledge.embeddings[np.linspace(0, len(steps), SEGMENTS_PER_HOUR, endpoint=False).astype(int)]
    noise = np.random.default_rng(1).standard_normal(shown.shape, np.float32)  # seed 0 drew the steps
    hour = shown + 4 * shown.std() * noise
    adapter = BeliefAdapter.create(config.pretrain, knowledge, [hour]).eval()
    predictor.guide = Guide(knowledge, model=Trained(adapter))
    report("Timeline of an hour of features", f"{median_seconds(lambda: predictor(hour), 5):.2f} s")
    report("Encoding an hour of features", f"{median_seconds(lambda: adapter.encode(hour), 5):.2f} s")
