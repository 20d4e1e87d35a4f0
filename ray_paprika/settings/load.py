"""From a YAML file and dotted overrides to checked settings."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from ray_paprika.errors import UserError, listing
from ray_paprika.settings.base import FileText, resolve_path
from ray_paprika.settings.schema import OBJECTIVE, PAPER, Config
from ray_paprika.store import storage

Model = TypeVar("Model", bound=BaseModel)
Overrides = Sequence[str] | Mapping[str, Any]
OBJECTIVE_NAMES = "vnm, vtm, vtm_wikihow, vtm_corpus, tcl, tcl_wikihow, tcl_corpus, nrl, nrl_out_1, vsm, ds"


def load_config(path: str | os.PathLike[str] | None = None, *overrides: Overrides) -> Config:
    """The preset, then the file, then each group of overrides: `["a.b=1"]` or `{"a.b": 1}`."""
    given = read_yaml(path) if path else {}
    for group in overrides:
        for key, value in group.items() if isinstance(group, Mapping) else map(_split_override, group):
            for part in reversed(key.split(".")):
                value = {part: value}
            given = _merge(given, value)
    preset = PAPER if given.get("preset") == "paper" else {}
    return validate(Config, _merge(preset, given), f"{path or 'the overrides'}")


def read_yaml(path: str | os.PathLike[str]) -> dict[str, Any]:
    path = resolve_path(path)
    tree = _parse(storage.read_text(path), path, os.path.dirname(path)) or {}
    if not isinstance(tree, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    return tree


def validate(model: type[Model], tree: Mapping[str, Any], source: str) -> Model:
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        problems = [_describe(model, problem) for problem in error.errors()]
        raise UserError(f"Bad settings in {source}:{listing(problems)}") from None


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _split_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"{text!r} is not an override. Write key=value, such as labels.hops=2.")
    is_yaml = value.lstrip().startswith(("[", "{", '"', "'")) or value in ("", "null")
    return key, _parse(value, f"The override {text!r}", ".") if is_yaml else value


def _parse(text: str, source: str, folder: str) -> Any:
    """YAML with scalars left as typed, so that the id `007` survives. The schema converts them."""

    def convert(node: yaml.Node | None) -> Any:
        if isinstance(node, yaml.MappingNode):
            keys = [str(key.value) for key, _ in node.value]
            if twice := [key for key in keys if keys.count(key) > 1]:
                raise UserError(f"{source} sets {twice[0]!r} twice. Join the two.")
            return {key: convert(value) for key, (_, value) in zip(keys, node.value, strict=True)}
        if isinstance(node, yaml.SequenceNode):
            return [convert(item) for item in node.value]
        if node is None or node.tag.endswith(":null"):
            return None
        value = FileText(node.value)
        value.folder = folder
        return value

    try:
        return convert(yaml.compose(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not valid YAML: {error}") from None


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_sections = isinstance(value, dict) and value and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if both_sections else value
    return merged


def _describe(model: type[BaseModel], problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        if isinstance(problem["input"], dict) and problem["input"]:
            key = next(iter(flatten(problem["input"], f"{key}.")), key)
        known = list(_dotted_keys(model, problem["loc"]))
        same_name = [name for name in known if name.rpartition(".")[2] == key]
        nearest = same_name or difflib.get_close_matches(key, known, n=1, cutoff=0)
        return f"{key}: unknown key. Did you mean {nearest[0]}?"
    if problem.get("ctx", {}).get("pattern") == OBJECTIVE:
        return f"{key}: {problem['input']!r} is not an objective. Choose from {OBJECTIVE_NAMES}."
    shown = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}{shown}"


def _dotted_keys(model: type[BaseModel], near: Sequence[Any]) -> Iterator[str]:
    """All keys of a model; `near` supplies the user's name for a named section, such as a benchmark."""
    for name, field in model.model_fields.items():
        yield name
        section, prefix = field.annotation, name
        if get_origin(section) is dict and len(near) > 1 and near[0] == name:
            section, prefix = get_args(section)[1], f"{name}.{near[1]}"
        if isinstance(section, type) and issubclass(section, BaseModel):
            yield from (f"{prefix}.{key}" for key in _dotted_keys(section, ()))
