"""How-to articles: the release's JSON, a table, or one Markdown, text or JSON file per article."""

import io
import json
import posixpath
import re
import tarfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from ray_paprika import console, limits
from ray_paprika.errors import UserError, listing
from ray_paprika.readers import tables
from ray_paprika.readers.written_steps import read_written_steps
from ray_paprika.store import storage

TEXT_SUFFIXES = (".md", ".markdown", ".txt")


class Article(NamedTuple):
    title: str
    steps: list[str]


class Note(NamedTuple):
    file: str  # its name within the folder or archive
    reason: str


class Survey(NamedTuple):
    articles: list[Article]
    not_read: list[Note]  # files that gave no article
    unclear: list[Note]  # files whose steps are among the articles, but are a guess


def read_articles(path: str, titles: str | None = None) -> list[Article]:
    """Articles that have steps, in the order in which steps are numbered."""
    survey = survey_articles(path, titles)
    if lines := [f"{note.file}: {note.reason}" for note in survey.not_read]:
        console.warn(f"leaving out {len(lines):,} file(s):{listing(lines, 5)}")
    return survey.articles


def survey_articles(path: str, titles: str | None = None) -> Survey:
    """The articles, and the files that were not read or are unclear. Prints nothing."""
    if storage.is_folder(path):
        names = [
            e.name for e in storage.list_files(path) if e.name.lower().endswith((*TEXT_SUFFIXES, ".json"))
        ]
        articles = [_one_article(f"{path}/{name}", storage.read_text(f"{path}/{name}")) for name in names]
    elif path.lower().endswith((".tar.gz", ".tgz", ".tar")):
        articles = list(_from_archive(path))
    elif path.lower().endswith(".json") and isinstance(listed := storage.read_json(path), list):
        articles = _from_release(path, listed, titles)
    elif path.lower().endswith((*TEXT_SUFFIXES, ".json")):
        articles = [_one_article(path, storage.read_text(path))]
    else:
        articles = _from_table(path)
    not_read = [Note(article.title, "it lists no steps") for article in articles if not article.steps]
    articles = [article for article in articles if article.steps]
    if not articles:
        raise UserError(f"{path} holds no steps. Write each step as a numbered or bulleted line.")
    limits.refuse_above(limits.TASKS, len(articles), "articles", path, "Keep those that your videos show.")
    steps = sum(len(article.steps) for article in articles)
    limits.refuse_above(limits.STEPS, steps, "steps", path, "Keep the articles that your videos show.")
    return Survey(articles, not_read, [])


def _from_release(path: str, listed: list[Any], titles: str | None) -> list[Article]:
    try:  # blank steps stay: the rows of the release's embeddings count them
        steps = [[step["headline"].strip() for step in article] for article in listed]
    except (TypeError, KeyError, AttributeError):
        raise UserError(f'{path} must be a list of articles, each a list of {{"headline": "..."}}.') from None
    if titles is None:
        return [Article(f"Article {index}", headlines) for index, headlines in enumerate(steps)]
    names = dict(cells for _, cells in tables.read_headerless(titles, 2))
    if missing := [index for index in range(len(steps)) if str(index) not in names]:
        raise UserError(f"{titles} has no title for article {missing[0]}. Add `{missing[0]}<TAB>title`.")
    return [Article(names[str(index)], headlines) for index, headlines in enumerate(steps)]


def _from_table(path: str) -> list[Article]:
    rows = list(tables.read_rows(path, {"task": ["title", "article"], "step": ["headline"]}))
    spelling = tables.one_spelling(cells["task"] for _, cells in rows)
    steps: dict[str, list[str]] = {}
    task = ""
    for place, cells in rows:
        task = spelling[cells["task"]] or task  # merged cells name the task only once
        if not task:
            raise UserError(f"{place}: the step has no task. Fill it in.")
        if cells["step"].isdigit():
            raise UserError(f"{place}: the step is the number {cells['step']}. That column needs its text.")
        steps.setdefault(task, []).extend([" ".join(cells["step"].split())] if cells["step"] else [])
    return [Article(title, headlines) for title, headlines in steps.items()]


def _from_archive(path: str) -> Iterator[Article]:
    try:
        with tarfile.open(fileobj=io.BytesIO(storage.read_bytes(path))) as archive:
            texts = {
                member.name: file.read().decode("utf-8-sig")
                for member in archive
                if member.name.lower().endswith((*TEXT_SUFFIXES, ".json"))
                and not posixpath.basename(member.name).startswith(".")
                and member.isfile()
                and (file := archive.extractfile(member))
            }
    except (tarfile.TarError, EOFError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read {path}: {error}. Unpack it and give the folder.") from None
    return (_one_article(f"{path}/{name}", texts[name]) for name in sorted(texts))


def _one_article(path: str, text: str) -> Article:
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    title = re.sub(r"[-_]+", " ", stem)
    if suffix.lower() != ".json":
        return Article(*read_written_steps(title, text))
    try:
        fields = json.loads(text.strip() or "{}")
        numbers = sorted((key for key in fields if key.isdigit()), key=int)
        steps = [" ".join((fields[number]["text"] or "").split()) for number in numbers]
        return Article(fields.get("title") or title, [step for step in steps if step])
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f'{path} must look like {{"1": {{"text": "..."}}, "2": ...}} ({error!r}).') from None
