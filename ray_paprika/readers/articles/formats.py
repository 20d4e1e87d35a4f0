"""Reads one file, by its suffix."""

import json
import re
from typing import Any

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers.articles import markdown, records, web, word
from ray_paprika.readers.articles.article import Reading
from ray_paprika.readers.articles.splitting import read_document
from ray_paprika.store import storage

TERMINAL_CODES = re.compile(r"\x1b\[[\d;]*m|\0")
TEXT_SUFFIXES = (".md", ".markdown", ".mdx", ".txt")


def read_file(path: str, data: bytes, suffix: str, title: str) -> Reading:
    """`title` serves a file that states none."""
    try:
        return READERS[suffix](path, data, title)
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Flatten it.") from None


def load_json(path: str, data: bytes) -> Any:
    limits.refuse_above(limits.JSON_VALUES, sum(map(data.count, b"[{,")), "values", path, "Split it.")
    try:
        return json.loads(storage.decode_text(path, data).strip() or "{}")
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}. Mend that place.") from None


def _text(path: str, data: bytes, title: str) -> Reading:
    text = TERMINAL_CODES.sub("", storage.decode_text(path, data)).replace("\xa0", " ")
    fields, body = records.split_front_matter(text)
    stated_title = records.title_in(fields or {})
    in_fields = records.record_articles(path, fields, title) if fields else []
    listed = sum(len(article.steps) for article in in_fields)
    if listed > 1:
        return Reading(in_fields)
    reading = read_document(markdown.markdown_blocks(path, body), title, stated_title)
    if listed and not any(article.steps for article in reading.articles):  # else `method:` only described it
        return Reading(in_fields)
    if fields is None:
        return reading._replace(doubt="its front matter cannot be parsed, so it was passed over. Mend it")
    return reading


def _page(path: str, data: bytes, title: str) -> Reading:
    page = web.parse_page(path, data)
    title = web.page_title(page) or title
    for embedded in web.embedded_records(page):
        if articles := records.schema_articles(path, embedded, title):
            return Reading(articles)
    return read_document(web.page_blocks(page), title)


def _word(path: str, data: bytes, title: str) -> Reading:
    return read_document(word.word_blocks(path, data), title)


def _json(path: str, data: bytes, title: str) -> Reading:
    return Reading(records.record_articles(path, load_json(path, data), title))


def _yaml(path: str, data: bytes, title: str) -> Reading:
    limits.refuse_above(limits.YAML_CHARACTERS, len(data), "bytes", path, "Split it, or save it as JSON.")
    try:
        value = records.load_yaml(storage.decode_text(path, data))
    except ValueError as error:
        raise UserError(f"{path} is not valid YAML: {error}. Mend that place.") from None
    return Reading(records.record_articles(path, value, title))


READERS = {
    **dict.fromkeys(TEXT_SUFFIXES, _text),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _page),
    **dict.fromkeys((".json", ".jsonld"), _json),
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    ".docx": _word,
}
