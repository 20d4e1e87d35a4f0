"""YAML text → dicts, lists and strings. Scalars stay as typed, so that the id `007` survives."""

from typing import Any

import yaml

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.settings.base import FileText

MERGE_TAG, NULL_TAG = "tag:yaml.org,2002:merge", "tag:yaml.org,2002:null"


def parse_yaml(text: str, source: str, folder: str) -> Any:
    """`source` names the text in messages, and paths in it are relative to `folder`."""
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        odd_spaces = "\t" in text or "\N{NO-BREAK SPACE}" in text
        hint = "\nIt holds tabs or no-break spaces. Use plain spaces." if odd_spaces else ""
        raise UserError(f"{source} is not valid YAML: {error}{hint}") from None
    except RecursionError:
        raise too_deep(source) from None
    return None if root is None else _Converter(source, folder, len(text)).convert(root, 0)


def too_deep(source: str) -> UserError:
    return UserError(
        f"{source} nests deeper than {limits.SETTINGS_DEPTH} levels, or an alias (*name) lies inside "
        "its own anchor (&name). Write the values out."
    )


def set_twice(source: str, key: str) -> UserError:
    return UserError(f"{source} sets {key!r} twice. Join the two.")


class _Converter:
    """Copies what each alias stands for, and stops before the copies outgrow the text by far."""

    def __init__(self, source: str, folder: str, characters: int) -> None:
        self.source, self.folder = source, folder
        self.characters_left = 2 * characters + limits.SETTINGS_ALIASED_CHARACTERS

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self._spend(node, depth)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        if node.tag == NULL_TAG:
            return None
        value = FileText(node.value)
        value.folder = self.folder
        return value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, value_node in node.value:
            place = f"{self.source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise UserError(f"{place}: a key must be a name. Put text with braces in quotes.")
            if key.value in own:
                raise set_twice(self.source, key.value)
            self._spend(key, depth)
            value = self.convert(value_node, depth + 1)
            if key.tag != MERGE_TAG:
                own[key.value] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise UserError(f"{place}: << takes the alias (*name) of a section, or a list of them.")
                for name, setting in parent.items():
                    inherited.setdefault(name, setting)
        return inherited | own

    def _spend(self, node: yaml.Node, depth: int) -> None:
        if depth > limits.SETTINGS_DEPTH:
            raise too_deep(self.source)
        self.characters_left -= 1 + len(node.value)
        if self.characters_left < 0:
            raise UserError(
                f"The aliases (*name) in {self.source} stand for more than "
                f"{limits.SETTINGS_ALIASED_CHARACTERS:,} characters. Use fewer, or write the values out."
            )
