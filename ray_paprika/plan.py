"""Customized plans: `paprika plan score`, `make`, `label` and `train` as functions."""

from ray_paprika.commands.plan import label, make, score, train

__all__ = ["label", "make", "score", "train"]
