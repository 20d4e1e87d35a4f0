"""Running a sweep's trials in Ray Tune."""

import functools
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from ray_paprika.errors import UserError
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.parallel import ATTEMPTS
from ray_paprika.runtime.private import restore_user_proxy
from ray_paprika.settings.schema import Config
from ray_paprika.settings.sweep import Asha

STOPPING_METRIC = "probe/forecasting"
# Does a trial's work, passing its epochs so far to the function that it is given.
Job = Callable[[Callable[[list[dict[str, float]]], None]], None]


class Listener(Protocol):
    def started(self, index: int) -> None: ...

    def epoch(self, index: int, entry: dict[str, float]) -> None: ...

    def ended(self, index: int, error: str | None) -> None: ...


def run_trials(
    config: Config, jobs: Sequence[Job], workers: int, asha: Asha | None, listener: Listener
) -> None:
    """`workers` is the most that any trial trains on."""
    session.connect(config)
    session.route_ray_logs()
    alone, room = workers == 1, capacity.task_slots(config, gpu_helps=True)
    if alone:
        resources: dict[str, float] = {"CPU": 1, "GPU": room.gpus}
        at_once = len(jobs) if config.resources.autoscaling else room.count
    else:  # the trial only drives Ray Train, and leaves every core to its workers
        resources = {"memory": 1}
        each = capacity.worker_slots(config, workers)
        at_once = max(1, room.count // (workers * each.cpus))
    trainable = tune.with_parameters(functools.partial(_trial, alone), jobs=jobs)
    # Finished work is found in the output folder, so Tune's own records can go.
    with tempfile.TemporaryDirectory() as scratch:
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([resources])),
            param_space={"index": tune.grid_search(list(range(len(jobs))))},
            tune_config=tune.TuneConfig(
                scheduler=_scheduler(asha) if asha else None,
                reuse_actors=alone,
                max_concurrent_trials=at_once,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                verbose=0,
                callbacks=[_Relay(listener)],
                failure_config=tune.FailureConfig(max_failures=ATTEMPTS - 1),
            ),
        ).fit()


def _scheduler(asha: Asha) -> ASHAScheduler:
    return ASHAScheduler(
        time_attr="epoch",
        metric=STOPPING_METRIC,
        mode="max",
        max_t=10**6,  # a trial that is never stopped goes on to its evaluation
        grace_period=asha.grace_epochs,
        reduction_factor=asha.reduction_factor,
    )


def _trial(alone: bool, choice: dict[str, int], jobs: Sequence[Job]) -> None:
    session.enter_worker() if alone else restore_user_proxy()
    reported = 0

    def report(history: list[dict[str, float]]) -> None:
        nonlocal reported
        new, reported = history[reported:], len(history)
        for entry in new:
            tune.report(
                {key: entry[key] for key in ("epoch", STOPPING_METRIC) if key in entry} | {"entry": entry}
            )

    try:
        jobs[choice["index"]](report)
    except UserError as error:  # trying again would not help
        tune.report({"refusal": str(error)})


class _Relay(tune.Callback):
    def __init__(self, listener: Listener) -> None:
        self.listener = listener

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore, which is not used here

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.listener.started(trial.config["index"])

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
        if "entry" in result:
            self.listener.epoch(trial.config["index"], result["entry"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.listener.ended(trial.config["index"], trial.last_result.get("refusal"))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.listener.ended(trial.config["index"], str(trial.get_error()).strip().rpartition("\n")[2])
