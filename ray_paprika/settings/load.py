"""From a YAML file and dotted overrides to checked settings."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from ray_paprika import limits
from ray_paprika.errors import UserError, listing
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.schema import DEFAULT_ENCODER, EARLIER_ENCODER, PAPER, Config
from ray_paprika.settings.yaml_tree import parse_yaml, set_twice, too_deep
from ray_paprika.store import extracted, storage

Overrides = Sequence[str] | Mapping[str, Any]


def load_config(path: str | os.PathLike[str] | None = None, *overrides: Overrides) -> Config:
    """The preset, then the file, then each group of overrides: `["a.b=1"]` or `{"a.b": 1}`."""
    given = _without_empty_sections(Config, _without_dots(_read_tree(path), f"{path}")) if path else {}
    for group in overrides:
        for key, value in group.items() if isinstance(group, Mapping) else map(_split_override, group):
            given = _merge(given, _nested(key, value, "An override"))
    preset = PAPER if given.get("preset") == "paper" else {}
    return _with_stored_encoder(validate(Config, _merge(preset, given), f"{path or 'the overrides'}"))


def _with_stored_encoder(config: Config) -> Config:
    """An output whose videos were extracted with the earlier default encoder keeps it."""
    if config.encoder.name or not config.encoder_name:
        return config

    def holds(encoder: str) -> bool:
        return storage.is_folder(
            extracted.extraction_folder(config.output, encoder, config.corpus.segment_seconds)
        )

    in_format_1 = EARLIER_ENCODER in extracted.format_1_encoders(config.output)
    if in_format_1 or (holds(EARLIER_ENCODER) and not holds(DEFAULT_ENCODER)):
        return config.model_copy(
            update={"encoder": config.encoder.model_copy(update={"name": EARLIER_ENCODER})}
        )
    return config


def read_yaml(path: str | os.PathLike[str], model: type[BaseModel]) -> dict[str, Any]:
    tree: dict[str, Any] = _without_empty_sections(model, _read_tree(path))
    return tree


def _read_tree(path: str | os.PathLike[str]) -> dict[str, Any]:
    path = resolve_path(path)
    tree = parse_yaml(storage.read_text(path), path, os.path.dirname(path)) or {}
    if not isinstance(tree, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    return tree


def validate[Model: BaseModel](model: type[Model], tree: Mapping[str, Any], source: str) -> Model:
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
    return key, parse_yaml(value, f"The override {text!r}", ".") if is_yaml else value


def _nested(key: str, value: Any, source: str) -> dict[str, Any]:
    """`a.b` and 1 → {"a": {"b": 1}}."""
    if key.count(".") > limits.SETTINGS_DEPTH:
        raise too_deep(source)
    first, dot, rest = key.partition(".")
    return {first: _nested(rest, value, source) if dot else value}


def _without_dots(tree: Any, source: str) -> Any:
    """A file may name a setting as an override does, `labels.hops: 2`, but only once."""
    if not isinstance(tree, dict):
        return tree
    result: dict[str, Any] = {}
    for key, value in tree.items():
        _add(result, _nested(key, _without_dots(value, source), source), source)
    return result


def _add(tree: dict[str, Any], more: dict[str, Any], source: str) -> None:
    for key, value in more.items():
        sides = tree.get(key), value
        if key not in tree:
            tree[key] = value
        elif any(isinstance(side, dict) for side in sides) and None in sides:  # an empty section
            tree[key] = tree[key] or value
        elif all(isinstance(side, dict) for side in sides):
            _add(tree[key], value, source)
        else:
            raise set_twice(source, key)


def _without_empty_sections(kind: Any, tree: Any) -> Any:
    """A heading with nothing but comments under it changes nothing. `kind` is the tree's type."""
    if not isinstance(tree, dict | None):
        return tree
    if get_origin(kind) is dict:
        return {key: _without_empty_sections(get_args(kind)[1], value) for key, value in (tree or {}).items()}
    if not _is_section(kind):
        return tree
    kept = {}
    for key, value in (tree or {}).items():
        field_kind = kind.model_fields[key].annotation if key in kind.model_fields else None
        value = _without_empty_sections(field_kind, value)
        if not (_is_section(field_kind) and value == {}):
            kept[key] = value
    return kept


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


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
    shown = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}{shown}"


def _dotted_keys(model: type[BaseModel], near: Sequence[Any]) -> Iterator[str]:
    """All keys of a model; `near` supplies the user's name for a named section, such as a benchmark."""
    for name, field in model.model_fields.items():
        yield name
        section: Any = field.annotation
        prefix = name
        if get_origin(section) is dict and len(near) > 1 and near[0] == name:
            section, prefix = get_args(section)[1], f"{name}.{near[1]}"
        if _is_section(section):
            yield from (f"{prefix}.{key}" for key in _dotted_keys(section, ()))
