"""Running a sweep's trials in Ray Tune."""

import functools
import os
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from ray_paprika.errors import UserError
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.failures import in_one_line
from ray_paprika.runtime.parallel import ATTEMPTS
from ray_paprika.runtime.private import restore_user_proxy
from ray_paprika.settings.schema import Config
from ray_paprika.settings.sweep import Point, Sweep

STOPPING_TIME, STOPPING_METRIC = "part", "probe/forecasting"
History = list[dict[str, float]]


class Job(NamedTuple):
    name: str
    point: Point
    run: Callable[[Callable[[History], None]], None]  # passes its history so far to the function it is given


class Demand(NamedTuple):
    trials: int  # that are left
    workers: int  # the most that any trains on
    load: capacity.Load  # of all together


class Jobs(Protocol):
    """Hands out trials and hears of them, in the driver."""

    def next_job(self) -> Job | None:
        """None when no trial can start before a running one ends."""

    def started(self, name: str) -> None: ...

    def reported(self, name: str, entry: dict[str, float]) -> None: ...

    def ended(self, name: str, error: str | None) -> None: ...


def run_trials(config: Config, sweep: Sweep, jobs: Jobs, demand: Demand) -> None:
    session.connect(config)
    session.route_ray_logs()
    alone = demand.workers == 1
    if alone:
        room = capacity.task_slots(config, demand.trials, demand.load)
        resources: dict[str, float] = {"CPU": 1, "GPU": room.gpus}
        at_once = sweep.trials if config.resources.autoscaling else room.count
    else:  # the trial only drives Ray Train, and leaves every core to its workers
        resources = {"memory": 1}
        each = capacity.worker_slots(config, demand.workers)
        at_once = max(1, capacity.total_gpus(config) // each.count) if each.gpus else 1
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(at_once)  # else an autoscaler sees one trial at a time
    trainable = tune.with_resources(functools.partial(_trial, alone), tune.PlacementGroupFactory([resources]))
    feed = _Feed(jobs)
    # Finished work is found in the output folder, so Tune's own records can go.
    with tempfile.TemporaryDirectory() as scratch:
        tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=feed,
                num_samples=-1,
                scheduler=_scheduler(sweep),
                reuse_actors=alone,
                max_concurrent_trials=at_once,
                trial_name_creator=lambda trial: trial.config["name"],
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                verbose=0,
                callbacks=[_Relay(feed)],
                failure_config=tune.FailureConfig(max_failures=ATTEMPTS - 1),
            ),
        ).fit()


def _scheduler(sweep: Sweep) -> ASHAScheduler | None:
    if not sweep.asha:
        return None
    return ASHAScheduler(
        time_attr=STOPPING_TIME,
        metric=STOPPING_METRIC,
        mode="max",
        max_t=10**6,  # a trial that is never stopped goes on to its evaluation
        grace_period=sweep.asha.grace_parts,
        reduction_factor=sweep.asha.reduction_factor,
    )


def _trial(alone: bool, config: dict[str, Any]) -> None:
    if alone:
        session.enter_worker()
    else:
        restore_user_proxy()
    reported = 0

    def report(history: History) -> None:
        nonlocal reported
        new, reported = history[reported:], len(history)
        for entry in new:
            for_asha = {key: entry[key] for key in (STOPPING_TIME, STOPPING_METRIC) if key in entry}
            tune.report(for_asha | {"entry": entry})

    try:
        ray.get(config["run"])(report)
    except UserError as error:  # trying again would not help
        tune.report({"refusal": str(error)})


class _Feed(tune.search.Searcher):
    """Stands between the search and Tune, so that finished trials never start and others can wait."""

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self.jobs, self.running = jobs, 0

    def suggest(self, trial_id: str) -> Any:
        with session.in_place():  # the trials hold the cores, so asking Ray for more would wait for ever
            job = self.jobs.next_job()
        if job is None:
            return None if self.running else self.FINISHED
        self.running += 1
        return job.point | {"name": job.name, "run": ray.put(job.run)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass  # `_Relay` hears of it too, with the error's text

    def get_state(self) -> dict[str, Any]:
        return {}  # Tune saves its searcher and callbacks for a restore, which is not used here

    __getstate__ = get_state

    def save(self, checkpoint_path: str) -> None:
        pass


class _Relay(tune.Callback):
    def __init__(self, feed: _Feed) -> None:
        self.feed = feed

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.feed.jobs.started(trial.config["name"])

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
        if "entry" in result:
            self.feed.jobs.reported(trial.config["name"], result["entry"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._ended(trial, trial.last_result.get("refusal"))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._ended(trial, in_one_line(trial.get_error()))

    def _ended(self, trial: Any, error: str | None) -> None:
        self.feed.running -= 1
        self.feed.jobs.ended(trial.config["name"], error)
