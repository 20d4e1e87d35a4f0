"""Customized plans: `paprika plan score`, `make`, `label` and `train` as functions."""

from ray_paprika.commands.plan import Planner, label, make, score, train

__all__ = ["Planner", "label", "make", "score", "train"]
