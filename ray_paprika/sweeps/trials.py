"""A point of the search space as a trial: its name, its settings and its work."""

from dataclasses import dataclass, field
from typing import Any

from ray_paprika.errors import UserError
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.reports.ablation import Scores
from ray_paprika.settings.load import Overrides, flatten, load_config
from ray_paprika.settings.schema import Config
from ray_paprika.settings.sweep import VARIANT, Point, Sweep
from ray_paprika.sweeps.trial_work import AdapterWork, Work
from ray_paprika.tracking.runs import as_text


@dataclass(eq=False)
class Trial:
    group: str  # names what differs, apart from the seed
    name: str
    point: Point
    settings: dict[str, Any]
    pipeline: Pipeline
    work: Work | None = None
    error: str | None = None
    stopped: bool = False  # by ASHA
    scores: Scores = field(default_factory=dict)  # once it has finished

    @property
    def config(self) -> Config:
        return self.pipeline.config

    @property
    def status(self) -> str:
        if self.error:
            return "failed"
        if self.scores:
            return "finished"
        return "stopped" if self.stopped else "pending"

    def read_scores(self) -> None:
        if self.work and self.work.finished:
            self.scores = self.work.scores()


class TrialMaker:
    def __init__(self, config_path: str, sweep: Sweep, overrides: Overrides) -> None:
        self.config_path, self.sweep, self.overrides = config_path, sweep, overrides
        self.pipeline = Pipeline(self._config({}))
        self.made: dict[str, Trial] = {}
        for key, spread in sweep.random.items():  # a value that is drawn late must not end the sweep then
            for value in spread.choice or spread.uniform or spread.loguniform or spread.integer or ():
                self._config({key: value})

    def at(self, point: Point) -> Trial:
        """Points that come to the same settings share a trial."""
        changes = self.sweep.changes(point)
        config = self._config(changes)
        values = flatten(config.model_dump(mode="json"))
        group = _group_name(point[VARIANT], self.sweep.varied(point), values)
        name = f"{group} seed={config.seed}" if len(self.sweep.seeds or []) > 1 else group
        if name not in self.made:
            settings = {key: values.get(key) for key in flatten(changes)}
            self.made[name] = Trial(group, name, point, settings, self.pipeline.under(config))
            self._add_work(self.made[name])
        return self.made[name]

    def _config(self, changes: dict[str, Any]) -> Config:
        probing = {"pretrain.probe": True} if self.sweep.asha and self.sweep.trains == "adapter" else {}
        return load_config(self.config_path, self.sweep.settings, self.overrides, changes, probing)

    def _add_work(self, trial: Trial) -> None:
        try:
            if self.sweep.trains == "planner":
                from ray_paprika.sweeps.planner_work import PlannerWork

                trial.work = PlannerWork(trial.config)
            else:
                trial.work = AdapterWork(trial.pipeline)
            trial.read_scores()
        except UserError as error:
            trial.error = str(error)


def _group_name(variant: str, varied: dict[str, Any], values: dict[str, Any]) -> str:
    """Settings go by the last part of their names, unless two would look alike."""
    names = {key: key.rpartition(".")[2] for key in varied}
    if len(set(names.values())) < len(names):
        names = {key: key for key in varied}
    differences = [f"{names[key]}={_short(values.get(key, given))}" for key, given in varied.items()]
    return " ".join([variant, *differences]).strip() or "base"


def _short(value: Any) -> str:
    return as_text(value).removesuffix(".0") if isinstance(value, float) else as_text(value)
