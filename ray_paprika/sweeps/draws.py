"""The points that Tune has drawn for a sweep. They are stored, so that a rerun goes on with the same ones."""

from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from ray_paprika.errors import UserError
from ray_paprika.settings.sweep import Point, Sweep
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.sweeps.trials import Trial, TrialMaker

if TYPE_CHECKING:
    from ray_paprika.runtime.search import Searcher


class Draw(NamedTuple):
    """One draw of the random settings, times the variants, the grid and the seeds."""

    points: list[Point]
    trials: list[Trial]

    def score(self) -> float | None:
        """The mean over seeds of its best setting."""
        groups: dict[str, list[float]] = {}
        for trial in self.trials:
            if trial.scores:
                groups.setdefault(trial.group, []).append(trial.scores["validation"].value)
        return max(map(fmean, groups.values()), default=None)


class Draws:
    """The opening draws follow from the sweep file alone. A searcher's also depend on the scores."""

    def __init__(self, name: str, maker: TrialMaker) -> None:
        self.sweep, self.maker = maker.sweep, maker
        folder = f"{maker.pipeline.config.output}/sweeps"
        opening = _opening_points(self.sweep, f"{folder}/points/{fingerprint(self.sweep)}.json")
        self.all = [self._draw(points) for points in opening]
        self.opening = len(self.all)
        self.identity = fingerprint([name, self.sweep, [trial.work for trial in self.trials]])
        self.folder = f"{folder}/{self.identity}"
        self._searcher: Searcher | None = None
        self._told: set[int] = set()

    @property
    def trials(self) -> list[Trial]:
        return list(self.maker.made.values())

    @property
    def complete(self) -> bool:
        return len(self.all) >= self.sweep.draws

    def resume(self) -> None:
        progress = _read(f"{self.folder}/progress.json") or {"searched": [], "stopped": []}
        self.all += [self._draw(points) for points in progress["searched"]]
        for trial in self.trials:
            trial.stopped = trial.name in progress["stopped"]

    def save(self) -> None:
        searched = [draw.points for draw in self.all[self.opening :]]
        stopped = [trial.name for trial in self.trials if trial.stopped]
        storage.write_json(f"{self.folder}/progress.json", {"searched": searched, "stopped": stopped})

    def searcher(self) -> "Searcher":
        from ray_paprika.runtime.search import Searcher

        earlier = [{key: draw.points[0][key] for key in self.sweep.random} for draw in self.all]
        self._searcher = self._searcher or Searcher(self.sweep, earlier)
        return self._searcher

    def draw_again(self) -> bool:
        """Tell the searcher of the draws that have ended, and add its next one, if it has one."""
        from ray_paprika.runtime.search import points_around

        if self.complete:
            return False
        for number, draw in enumerate(self.all):
            statuses = {trial.status for trial in draw.trials}
            if number not in self._told and "pending" not in statuses:
                self._told.add(number)
                self.searcher().tell(number, draw.score(), failed=statuses == {"failed"})
        drawn = self.searcher().ask(len(self.all))
        if drawn is None:
            return False
        self.all.append(self._draw(points_around(self.sweep, drawn)))
        self.save()
        return True

    def _draw(self, points: list[Point]) -> Draw:
        return Draw(points, [self.maker.at(point) for point in points])


def _opening_points(sweep: Sweep, path: str) -> list[list[Point]]:
    if stored := _read(path):
        return list(stored)
    from ray_paprika.runtime.search import independent_draws, points_around

    draws = independent_draws(sweep, 1 if sweep.searcher else sweep.draws)
    opening = [points_around(sweep, drawn) for drawn in draws]
    storage.write_json(path, opening)
    return opening


def _read(path: str) -> Any:
    try:
        return storage.read_json(path)
    except UserError:  # missing or cut
        return None
