"""Whether training gained anything. Only validation videos have a say."""

from dataclasses import dataclass

from ray_paprika.evaluation.estimates import Estimate
from ray_paprika.reports.tables import shown


@dataclass(frozen=True)
class Verdict:
    """From mean scores on validation."""

    raw: Estimate
    untrained: Estimate
    pretrained: Estimate

    @property
    def over_raw(self) -> Estimate:
        return self.pretrained - self.raw

    @property
    def over_untrained(self) -> Estimate:
        return self.pretrained - self.untrained

    @property
    def gained(self) -> bool:
        return self.over_raw.is_above_zero and self.over_untrained.is_above_zero

    @property
    def words(self) -> str:
        return (
            f"{self._finding()}. On validation it is {shown(self.over_untrained, '+')} points against the "
            f"untrained adapter and {shown(self.over_raw, '+')} against raw features."
        )

    def _finding(self) -> str:
        if self.gained:
            return "Training gained"
        if self.over_untrained.error is None:
            return "Training gained nothing that one validation video can show"
        if (self.untrained - self.pretrained).is_above_zero:
            return "Training gained nothing, and did harm"
        if self.over_untrained.is_above_zero:
            return "Training gained nothing beyond noise over raw features"
        return "Training gained nothing beyond noise"

    def summary(self) -> dict[str, bool | str]:
        return {"gained": self.gained, "verdict": self.words}

    def metrics(self) -> dict[str, float]:
        metrics = {}
        for name, gain in {"over_raw": self.over_raw, "over_untrained": self.over_untrained}.items():
            metrics[f"gain/{name}"] = gain.value
            if gain.error is not None:
                metrics[f"gain/{name}_error"] = gain.error
        return metrics
