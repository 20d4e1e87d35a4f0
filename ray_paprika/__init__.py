"""Learn procedures from instructional video. Names load on first use, which keeps `--help` quick."""

import importlib
from typing import Any

_COMMANDS = "check clean demo evaluate explain export_graph extract label load_graph predict pretrain run"
_COMMANDS += " encode search status sweep ui"
_HOMES = dict.fromkeys(_COMMANDS.split(), "commands.core") | {
    "Objective": "labels.objectives",
    "Adapter": "pretraining.adapter",
    "DownstreamHead": "evaluation.saved_head",
    "Predictor": "pipeline.predictor",
    "UserError": "errors",
    "learn_preconditions": "commands.order",
    "read_articles": "readers.articles",
}
__all__ = sorted([*_HOMES, "plan"])


def __getattr__(name: str) -> Any:
    if name == "plan":
        return importlib.import_module(f"{__name__}.plan")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
