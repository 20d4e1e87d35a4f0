"""Which trial starts next. No two at once write the same stage, since S3 has no locks to keep them apart."""

from collections.abc import Callable

from ray_paprika.runtime.tuning import Job
from ray_paprika.sweeps.draws import Draws
from ray_paprika.sweeps.logbook import Logbook
from ray_paprika.sweeps.trials import Trial


class Schedule:
    def __init__(self, draws: Draws, logbook: Logbook, show_progress: Callable[[int], None]) -> None:
        self.draws, self.logbook, self.show_progress = draws, logbook, show_progress
        self.running: dict[str, set[str]] = {}  # the folders that each trial may write
        self.needs: dict[str, set[str]] = {}  # the same for those that wait, as last seen

    def next_job(self) -> Job | None:
        while not (trial := self._free_trial()):
            if self._waiting() or not self.draws.draw_again():
                return None
            self.logbook.close_ended(self.draws.trials)  # a drawn point may be finished already, or refused
        assert trial.work
        self.running[trial.name] = self.needs.pop(trial.name)
        return Job(trial.name, trial.point, trial.work.run)

    def _waiting(self) -> list[Trial]:
        return [t for t in self.draws.trials if t.status == "pending" and t.name not in self.running]

    def _free_trial(self) -> Trial | None:
        taken = set().union(*self.running.values())
        for trial in self._waiting():
            if trial.work and trial.name not in self.needs:
                self.needs[trial.name] = trial.work.missing()
            if taken.isdisjoint(self.needs[trial.name]):
                return trial
        return None

    def started(self, name: str) -> None:
        self.logbook.run_of(self.draws.maker.made[name]).open()

    def reported(self, name: str, entry: dict[str, float]) -> None:
        self.logbook.run_of(self.draws.maker.made[name]).log_history([entry])

    def ended(self, name: str, error: str | None) -> None:
        trial = self.draws.maker.made[name]
        del self.running[name]
        self.needs.clear()
        trial.error = error
        trial.read_scores()
        if trial.status == "pending" and self.draws.sweep.asha:
            trial.stopped = True
            self.draws.save()
        elif trial.status == "pending":
            trial.error = "its results were deleted while it ran"
        self.logbook.close_ended([trial])
        self.show_progress(sum(trial.status != "pending" for trial in self.draws.trials))
