"""Articles that are stored as fields: schema.org's Recipe and HowTo, JSON, YAML and front matter."""

import html
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import yaml

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers.articles import web
from ray_paprika.readers.articles.article import Article, one_line
from ray_paprika.readers.articles.document import Items, Paragraph
from ray_paprika.readers.articles.markdown import markdown_blocks, without_markup
from ray_paprika.readers.articles.markers import Markers
from ray_paprika.readers.articles.typed import is_known_label
from ray_paprika.readers.articles.vocabulary import Role, names_the_method, role_of

FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n(.*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.S)
MOST_ALIASES = 10  # aliases of aliases multiply
TITLE_KEYS = ("title", "name", "headline", "recipe_name", "task", "titel", "titre", "título", "titolo")
SCHEMA_KEYS = ("recipeInstructions", "step", "steps")
GROUP_KEYS = ("itemListElement", "steps", "item")
TEXT_KEYS = ("text", "step", "instruction", "action", "headline", "description", "name", "title")


def split_front_matter(text: str) -> tuple[dict[str, Any] | None, str]:
    """The fields at the top, or None if they cannot be parsed, and the text below them."""
    found = FRONT_MATTER.match(text[: limits.YAML_CHARACTERS])
    if not found or not re.match(r"(#.*\n)*[\w\"' -]{1,60}[:=]", found[2].lstrip()):
        return {}, text
    try:
        fields = tomllib.loads(found[2]) if found[1] == "+++" else load_yaml(found[2].expandtabs(2))
    except ValueError:
        fields = None
    return fields if isinstance(fields, dict) else None, text[found.end() :]


def load_yaml(text: str) -> Any:
    """Every value stays text, so that a title such as "No" or "1984" is kept."""
    try:
        events = yaml.parse(text, yaml.BaseLoader) if "*" in text and "&" in text else ()
        if sum(isinstance(event, yaml.AliasEvent) for event in events) > MOST_ALIASES:
            raise ValueError(f"it has more than {MOST_ALIASES} aliases")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(one_line(str(error))) from None


def title_in(fields: dict[str, Any]) -> str:
    lowered = {key.lower(): value for key, value in fields.items()}
    values = (lowered.get(key) for key in TITLE_KEYS)
    return next((one_line(html.unescape(value)) for value in values if value and isinstance(value, str)), "")


def schema_articles(path: str, value: Any, title: str) -> list[Article]:
    """Every Recipe and HowTo, however it is wrapped."""
    nodes = list(_dictionaries(value))
    steps = _Steps(path, {node["@id"]: node for node in nodes if _is_definition(node)})
    articles = []
    for node in nodes:
        if {"Recipe", "HowTo"} & _types(node):
            fields = _fields(node)
            written: Any = next((fields[key] for key in SCHEMA_KEYS if fields.get(key)), [])
            articles.append(Article(title_in(fields) or title, steps.of(written)))
    return [article for article in articles if article.steps]


def record_articles(path: str, value: Any, title: str) -> list[Article]:
    """The articles in a file of data, or in front matter."""
    if articles := schema_articles(path, value, title):
        return articles
    if isinstance(value, dict) and _is_numbered(value):
        return [_numbered_record(path, value, title)]
    reader = _Steps(path, {})
    for record in _records(value):
        steps = [step for key in _step_keys(record) for step in reader.of(record[key])]
        articles.append(Article(title_in(record) or title, steps))
    if len(articles) > 1:  # the file's name cannot be the title of all
        return [
            Article(f"{title} {n}", a.steps) if a.title == title else a for n, a in enumerate(articles, 1)
        ]
    return articles


def steps_in_text(path: str, text: str) -> list[str]:
    """All steps in one field: a list, a step to a line, or "1. Mix. 2. Bake." on one line."""
    if text.startswith("1. ") and "\n" not in text.strip():
        text = re.sub(r"(?<=[.!]) (?=\d{1,2}\. )", "\n", text)
    is_html = re.search(r"</\w+>|<br", text)
    blocks = web.fragment_blocks(path, text) if is_html else markdown_blocks(path, text)
    listed = [step for block in blocks if isinstance(block, Items) for step in block.texts]
    lines = [one_line(line) for block in blocks if isinstance(block, Paragraph) for line in block.lines]
    return _without_numbers(listed or [line for line in lines if not is_known_label(line)])


def _without_numbers(steps: list[str]) -> list[str]:
    markers = Markers(steps)
    found = [marker.rest for step in steps if (marker := markers.find(step)) and marker.rest]
    return found if len(found) == len(steps) else steps


def _is_numbered(fields: dict[str, Any]) -> bool:
    return any(key.isdecimal() and isinstance(value, dict) for key, value in fields.items())


def _numbered_record(path: str, fields: dict[str, Any], title: str) -> Article:
    try:
        numbers = sorted(filter(str.isdecimal, fields), key=int)
        steps = [one_line(fields[number]["text"] or "") for number in numbers]
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f'{path} must look like {{"1": {{"text": "..."}}, "2": ...}} ({error!r}).') from None
    return Article(str(fields.get("title") or title), [step for step in steps if step])


def _step_keys(record: dict[str, Any]) -> list[str]:
    keys = [key for key in record if role_of(key) is Role.STEPS and record[key]]
    keys = [key for key in keys if names_the_method(key)] or keys
    # Beside a list, a single line such as `method: baking` is no step. Nor is `prep: 10 min`.
    lists = [key for key in keys if isinstance(record[key], list | dict)]
    if lists:
        return lists
    texts = {key: str(record[key]) for key in keys}
    return [key for key, text in texts.items() if len(text.split()) > 3 or "\n" in text]


def _records(value: Any) -> Iterator[dict[str, Any]]:
    """The record itself, or those that it lists, as under "recipes"."""
    if isinstance(value, dict) and _step_keys(value):
        yield value
        return
    children = value.values() if isinstance(value, dict) else [value]
    for child in children:
        members = child if isinstance(child, list) else [child]
        yield from (member for member in members if isinstance(member, dict) and _step_keys(member))


def _dictionaries(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _dictionaries(child)


def _is_definition(node: dict[str, Any]) -> bool:
    return isinstance(node.get("@id"), str) and len(node) > 1


def _types(node: dict[str, Any]) -> set[str]:
    names = node.get("@type") or node.get("type")
    names = names if isinstance(names, list) else [names]
    return {re.split("[/:]", name)[-1] for name in names if isinstance(name, str)}


def _fields(node: dict[str, Any]) -> dict[str, Any]:
    """Microdata keeps them one level down."""
    return node["properties"] if isinstance(node.get("properties"), dict) else node


class _Steps:
    """Flattens a field's text, lists, steps and sections. A reference is followed only once."""

    def __init__(self, path: str, definitions: dict[str, Any]) -> None:
        self.path, self.definitions = path, definitions
        self.seen: set[int] = set()

    def of(self, value: Any) -> list[str]:
        if isinstance(value, str):
            return steps_in_text(self.path, value)
        return _without_numbers(list(self._walk(value)))

    def _walk(self, value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield without_markup(self.path, re.sub(r"</(p|li|div)>", r" \g<0>", html.unescape(value)))
        elif isinstance(value, list | dict) and id(value) not in self.seen:
            self.seen.add(id(value))
            for part in self._in_position(value) if isinstance(value, list) else self._parts(value):
                yield from self._walk(part)

    def _in_position(self, members: list[Any]) -> list[Any]:
        positions = [str(_fields(one).get("position")) if isinstance(one, dict) else "" for one in members]
        if not all(position.isdecimal() for position in positions) or len(set(positions)) < len(members):
            return members
        numbers = [int(position[:9]) for position in positions]
        order = sorted(range(len(members)), key=numbers.__getitem__)
        return [members[place] for place in order]

    def _parts(self, node: dict[str, Any]) -> list[Any]:
        types, fields = _types(node), _fields(node)
        if list(node) == ["@id"]:
            return [self.definitions.get(str(node["@id"]))]
        if types & {"HowToTip", "HowToSupply", "HowToTool"}:
            return []
        texts = [fields[key] for key in TEXT_KEYS if isinstance(fields.get(key), str)]
        texts = [text for text in texts if text.strip() and not text.isdecimal()]
        groups = [fields[key] for key in (*GROUP_KEYS, *SCHEMA_KEYS, *_step_keys(fields)) if fields.get(key)]
        groups = [group for group in groups if isinstance(group, list | dict)]
        if "HowToStep" in types and groups and not fields.get("text"):  # made of directions and tips
            return [" ".join(self._walk(groups[0]))]
        if groups and "HowToStep" not in types:
            return groups[:1]
        if texts or types:
            return texts[:1] or [node.get("value")]
        # YAML takes "- Sauce: stir it" for a mapping, and "Sauce:" above a list for its name.
        return [f"{k}: {v}" if isinstance(v, str) and not k.isdecimal() else v for k, v in fields.items()]
