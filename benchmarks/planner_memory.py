"""The planner's peak memory in training: `python -m benchmarks.planner_memory UPDATES [KEY=VALUE ...]`."""

import itertools
import resource
import sys
import time

from benchmarks.harness import REAL_DATA, report
from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.loss import coverage_reward
from ray_paprika.planning.planner import add_lora
from ray_paprika.planning.training import PlannerTraining
from ray_paprika.planning.youcook2 import read_youcook2, with_keywords
from ray_paprika.settings.load import load_config


def main(updates, *overrides):
    settings = load_config(None, overrides).plan.planner
    known, _ = read_youcook2(str(REAL_DATA / "youcook2"))
    pairs = itertools.pairwise(with_keywords(known, known, 10))  # any plan will do to start from
    plans = [plan.model_copy(update={"generic": other.steps}) for plan, other in pairs]
    model = LocalModel(settings.model)
    add_lora(model, settings.lora_rank, seed=0)
    training = PlannerTraining(model, plans, coverage_reward, settings, seed=0)
    started = time.process_time()
    for _ in itertools.islice(training.run(), int(updates)):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        seconds = (time.process_time() - started) / training.done
        report(f"{training.done} updates", f"{peak / 1e9:.1f} GB", f"{seconds:.1f} CPU seconds each")


if __name__ == "__main__":
    main(*sys.argv[1:])
