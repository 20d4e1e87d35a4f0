"""Pretraining objectives: one row per label column, so that an ablation is a setting."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ray_paprika.errors import UserError
from ray_paprika.settings.schema import Config, Pretrain

Kind = Literal["node", "step", "wikihow_task", "corpus_task"]
KINDS: dict[str, Kind] = {
    "vnm": "node",
    "vtm_wikihow": "wikihow_task",
    "vtm_corpus": "corpus_task",
    "tcl_wikihow": "node",
    "tcl_corpus": "node",
    "vsm": "step",
    "ds": "step",
}


class Objective(NamedTuple):
    column: str
    classes: int
    weight: float


def kind_of(column: str) -> Kind:
    return KINDS.get(column, "node")


def weighted_columns(config: Config) -> dict[str, float]:
    """The label columns that the settings ask for, with their weights."""
    hops = range(1, config.labels.hops + 1)
    known = [*KINDS, *(f"nrl_{way}_{hop}" for hop in hops for way in ("in", "out"))]
    if not config.corpus.tasks:
        known = [column for column in known if not column.endswith("_corpus")]

    def named_by(name: str) -> list[str]:
        """`vtm` names both its sources, `nrl` every hop, and `nrl_2` both directions of one hop."""
        columns = [column for column in known if set(name.split("_")) <= set(column.split("_"))]
        if not columns:
            cure = "Set corpus.tasks." if name.endswith("_corpus") else "Raise labels.hops."
            raise UserError(f"The objective {name} has no labels. {cure}")
        return columns

    chosen = {column for name in config.pretrain.objectives for column in named_by(name)}
    by_detail = sorted(config.pretrain.weights.items(), key=lambda item: len(item[0]))
    weights = {column: weight for name, weight in by_detail for column in named_by(name)}
    return {column: weights.get(column, 1.0) for column in known if column in chosen}


def objective_table(config: Config, graph_statistics: Mapping[str, int]) -> list[Objective]:
    background = config.graph.background_score is not None
    return [
        Objective(column, graph_statistics[f"{kind_of(column)}s"] + (background and column == "vnm"), weight)
        for column, weight in weighted_columns(config).items()
    ]


def head_widths(width: int, objective: Objective, settings: Pretrain) -> list[int]:
    """The widths of an answer head's layers, from its input to its classes."""
    classes = objective.classes
    if settings.heads == "small":
        return [width, settings.head_width, classes]
    hidden = [classes // 2] if kind_of(objective.column).endswith("task") else [classes // 4, classes // 2]
    return [width, *(max(1, size) for size in hidden), classes]


def head_weights(width: int, objectives: Sequence[Objective], settings: Pretrain) -> int:
    layers = (itertools.pairwise(head_widths(width, objective, settings)) for objective in objectives)
    return sum(inputs * outputs for pairs in layers for inputs, outputs in pairs)
