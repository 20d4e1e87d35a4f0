"""The table of pretraining objectives. A user's own is named as `module:name`."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa

from ray_paprika.errors import UserError
from ray_paprika.labels.columns import Column
from ray_paprika.labels.next_node import next_node
from ray_paprika.plugins import load_named
from ray_paprika.readers.shards import from_list_column
from ray_paprika.settings.schema import Config, Pretrain

Kind = Literal["node", "step", "wikihow_task", "corpus_task"]
BELIEFS = ("now", "ahead")


class Objective(NamedTuple):
    kind: Kind  # what its labels are the ids of
    labels: Callable[[pa.Table], Column] | None = None  # from a shard of labels; else the column of its name
    belief: str | None = None  # the one of the default adapter's BELIEFS that it trains, if any


OBJECTIVES = {
    "vnm": Objective("node", belief="now"),
    "next": Objective("node", next_node, belief="ahead"),
    "vtm_wikihow": Objective("wikihow_task"),
    "vtm_corpus": Objective("corpus_task"),
    "tcl_wikihow": Objective("node"),
    "tcl_corpus": Objective("node"),
    "vsm": Objective("step", belief="now"),
    "ds": Objective("step", belief="now"),
    "nrl_in": Objective("node"),  # these two have a column for each hop
    "nrl_out": Objective("node", belief="ahead"),
}


class Target(NamedTuple):
    """An objective as one training takes it."""

    column: str
    classes: int
    weight: float

    @property
    def kind(self) -> Kind:
        return objective_named(self.column).kind

    @property
    def belief(self) -> str | None:
        return objective_named(self.column).belief

    def labels(self, table: pa.Table) -> Column:
        compute = objective_named(self.column).labels
        return compute(table) if compute else from_list_column(table[self.column])


def objective_named(column: str) -> Objective:
    found = OBJECTIVES.get(column.rstrip("0123456789").rstrip("_")) or load_named(
        column, "objective", OBJECTIVES
    )
    if not isinstance(found, Objective):
        raise UserError(f"The objective {column} must be a ray_paprika.Objective.")
    return found


def kind_of(column: str) -> Kind:
    return objective_named(column).kind


def weighted_columns(config: Config) -> dict[str, float]:
    """The label columns that the settings ask for, with their weights."""
    settings, hops = config.pretrain, range(1, config.labels.hops + 1)
    known = [name for name in OBJECTIVES if not name.startswith("nrl")]
    known += [f"nrl_{way}_{hop}" for hop in hops for way in ("in", "out")]
    known += sorted({name for name in settings.objectives if ":" in name})
    if not config.corpus.tasks:
        known = [column for column in known if kind_of(column) != "corpus_task"]

    chosen = {column for name in settings.objectives for column in _named_by(name, known)}
    by_detail = sorted(settings.weights.items(), key=lambda item: len(item[0]))
    weights = {column: weight for name, weight in by_detail for column in _named_by(name, known)}
    return {column: weights.get(column, 1.0) for column in known if column in chosen}


def _named_by(name: str, known: Sequence[str]) -> list[str]:
    """`vtm` names both its sources, `nrl` every hop, and `nrl_2` both directions of one hop."""
    if name in known:
        return [name]
    family, *details = name.split("_")
    relatives = [column for column in known if column.startswith(f"{family}_")]
    columns = [column for column in relatives if set(details) <= set(column.split("_"))]
    if columns:
        return columns
    if family == "nrl" and name[-1].isdigit():
        raise UserError(f"The objective {name} has no labels. Raise labels.hops.")
    if kind_of(name) == "corpus_task":
        raise UserError(f"The objective {name} has no labels. Set corpus.tasks.")
    raise UserError(f"{name} is not among pretrain.objectives. Add it there, or take its weight away.")


def targets_of(config: Config, graph_statistics: Mapping[str, int]) -> list[Target]:
    background = config.graph.background_score is not None or bool(config.corpus.annotations)  # may mark idle
    targets = []
    for column, weight in weighted_columns(config).items():
        classes = graph_statistics[f"{kind_of(column)}s"]
        if background and column == "vnm":
            classes += 1
        targets.append(Target(column, classes, weight))
    return targets


def head_widths(width: int, target: Target, settings: Pretrain) -> list[int]:
    """The widths of an answer head's layers, from its input to its classes."""
    classes = target.classes
    if settings.heads == "small":
        return [width, settings.head_width, classes]
    hidden = [classes // 2] if target.kind.endswith("task") else [classes // 4, classes // 2]
    return [width, *(max(1, size) for size in hidden), classes]


def head_weights(width: int, targets: Sequence[Target], settings: Pretrain) -> int:
    """About how many weights an update changes. For the default adapter, the classes hardly matter."""
    if settings.adapter == "beliefs":
        return 1_000_000  # which gives it one thread: its products are small, and two are no faster
    layers = (itertools.pairwise(head_widths(width, target, settings)) for target in targets)
    return sum(inputs * outputs for pairs in layers for inputs, outputs in pairs)
