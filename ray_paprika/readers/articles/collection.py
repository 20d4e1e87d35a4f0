"""All articles at a path, and an account of every file that gave none or is unclear."""

import functools
import os
import posixpath
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ray_paprika import console, limits
from ray_paprika.errors import UserError, listing
from ray_paprika.readers.articles import formats
from ray_paprika.readers.articles.article import Article, Reading, has_words
from ray_paprika.readers.articles.files import ARCHIVE_SUFFIXES, File, archive_files, folder_files
from ray_paprika.readers.articles.release import is_release, release_articles
from ray_paprika.readers.articles.sheets import table_articles
from ray_paprika.readers.workbooks import WORKBOOK_SUFFIXES
from ray_paprika.store import storage

TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages", ".pdf"), ".docx or as text"),
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), ".xlsx or as CSV"),
    **dict.fromkeys((".rst", ".adoc", ".org", ".tex", ".mht", ".mhtml"), "Markdown or HTML"),
}
PICTURE = re.compile(r"\.(jpe?g|png|gif|webp|svg|avif|heic|bmp|ico)$", re.IGNORECASE)
ABOUT_THE_FOLDER = re.compile(
    r"(readme|licen[cs]e|contributing|changelog|code.of.conduct)\.\w+", re.IGNORECASE
)
NUMBERED_LINE = re.compile(rb"^\d+[.)]", re.MULTILINE)
NO_STEPS = "it lists no steps"
TOO_MANY = "Keep the articles that your videos show."


class Note(NamedTuple):
    file: str  # its name within the folder or archive
    reason: str


class Survey(NamedTuple):
    articles: list[Article]
    not_read: list[Note]  # files that gave no article
    unclear: list[Note]  # files whose steps are among the articles, but are a guess
    written: list[tuple[str, Article]]  # each file's name and articles, with the steps that have no words

    def warn(self) -> None:
        not_read = [note for note in self.not_read if not PICTURE.search(note.file)]
        for notes, what in ((not_read, "not read as articles"), (self.unclear, "unclear")):
            if lines := [f"{note.file}: {note.reason}" for note in notes]:
                console.warn(f"{len(lines):,} file(s) {what}:{listing(lines)}")


def read_articles(path: str | os.PathLike[str], titles: str | None = None) -> list[Article]:
    """The articles in a folder, archive or file, in the order in which their steps are numbered.

    Files that were not read, or whose steps are unclear, are listed in a warning.
    """
    survey = survey_articles(path, titles)
    survey.warn()
    return survey.articles


def survey_articles(path: str | os.PathLike[str], titles: str | None = None) -> Survey:
    """The articles, and the files that were not read or are unclear. Prints nothing."""
    path = os.path.expanduser(path)
    path = os.path.abspath(path) if storage.is_local(path) else path.rstrip("/")
    survey, steps = Survey([], [], [], []), 0
    for name, reading in _readings(path, titles):
        written = [article for article in reading.articles if article.steps]
        worded = [Article(article.title, list(filter(has_words, article.steps))) for article in written]
        worded = [article for article in worded if article.steps]
        survey.written.extend((name, article) for article in written)
        survey.articles.extend(worded)
        if not worded:
            survey.not_read.append(Note(name, reading.doubt or NO_STEPS))
        elif reading.doubt:
            survey.unclear.append(Note(name, reading.doubt))
        elif empty := [article.title for article in reading.articles if not article.steps]:
            survey.not_read.extend(Note(name, f"{title!r} has no steps") for title in empty)
        steps += sum(len(article.steps) for article in written)
        limits.refuse_above(limits.TASKS, len(survey.articles), "articles", path, TOO_MANY)
        limits.refuse_above(limits.STEPS, steps, "steps", path, TOO_MANY)
    if not survey.articles:
        if reasons := [f"{note.file}: {note.reason}" for note in survey.not_read if note.reason != NO_STEPS]:
            raise UserError(f"No article could be read from {path}:{listing(reasons)}")
        raise UserError(f"{path} holds no steps. Write each step as a numbered or bulleted line.")
    return survey


def _readings(path: str, titles: str | None) -> Iterable[tuple[str, Reading]]:
    if storage.is_folder(path):
        return _read_each(path, folder_files(path), on_disk=True)
    if path.lower().endswith(ARCHIVE_SUFFIXES):
        return _read_each(path, archive_files(path, _is_readable), on_disk=False)
    return [(posixpath.basename(path), _read_alone(path, titles))]


def _read_alone(path: str, titles: str | None) -> Reading:
    name, suffix = posixpath.basename(path), _suffix(path)
    if suffix in SAVE_AS:
        raise UserError(f"{path}: {_why_not_read(name)}.")
    if suffix not in formats.READERS:
        return Reading(table_articles(path, _title(name), among_others=False))
    with storage.open_file(path) as opened:
        file = File(name, opened.size(), functools.partial(storage.read_bytes, path))
    if suffix == ".json":  # one such file may hold a whole knowledge base
        limits.refuse_above(limits.ARCHIVE_BYTES, file.size, "bytes", path, TOO_MANY)
        if is_release(value := formats.load_json(path, file.read())):
            return Reading(release_articles(path, value, titles))
    _refuse_too_many_lines(path, [file])
    return _read_document(path, file)


def _read_each(path: str, files: list[File], on_disk: bool) -> Iterator[tuple[str, Reading]]:
    """One bad file does not keep the others from being read."""
    _refuse_too_many_lines(path, files)
    about = _about_the_folder(files)
    for file in files:
        place = f"{path}/{file.name}"
        try:
            if file.name in about:
                reading = Reading([], "by its name it describes the folder. Rename it if it is an article")
            elif not _is_readable(file.name):
                reading = Reading([], _why_not_read(file.name))
            elif _suffix(file.name) in TABLE_SUFFIXES:
                reading = _read_table(place, file) if on_disk else _read_packed_table(place, file)
            else:
                reading = _read_document(place, file)
        except UserError as error:
            reading = Reading([], re.sub(r"^it[,:] ", "", str(error).replace(place, "it")).rstrip("."))
        yield file.name, reading


def _read_document(place: str, file: File) -> Reading:
    limits.refuse_above(limits.DOCUMENT_BYTES, file.size, "bytes", place, "Split it.")
    return formats.read_file(place, file.read(), _suffix(file.name), _title(file.name))


def _read_table(place: str, file: File) -> Reading:
    limits.refuse_above(limits.DOCUMENT_BYTES, file.size, "bytes", place, "Give it alone, or split it.")
    return Reading(table_articles(place, _title(file.name), among_others=True))


def _read_packed_table(place: str, file: File) -> Reading:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"table{_suffix(file.name)}")
        copy.write_bytes(file.read())
        try:
            return _read_table(str(copy), file)
        except UserError as error:
            raise UserError(str(error).replace(str(copy), place)) from None


def _refuse_too_many_lines(path: str, files: list[File]) -> None:
    """Counting is far quicker than parsing up to the limit."""
    texts = [f for f in files if _suffix(f.name) in formats.TEXT_SUFFIXES and f.size <= limits.DOCUMENT_BYTES]
    if sum(file.size for file in texts) > 3 * limits.STEPS:
        count = 0
        for file in texts:
            count += _plain_steps(file.read())
            limits.refuse_above(limits.STEPS, count, "steps", path, TOO_MANY)


def _plain_steps(text: bytes) -> int:
    """The numbered lines; else the bullets, if no subheading may set some of them apart."""
    numbered = NUMBERED_LINE.subn(b"", text, count=2 * limits.STEPS)[1]
    return numbered or (0 if b"## " in text else text.count(b"\n- ") + text.count(b"\n* "))


def _about_the_folder(files: list[File]) -> set[str]:
    """A README and its like, above or beside other articles. In a folder of its own it is the article."""
    names = [file.name for file in files if _is_readable(file.name)]
    about = {name for name in names if ABOUT_THE_FOLDER.fullmatch(posixpath.basename(name))}
    root = posixpath.commonpath([f"/{posixpath.dirname(name)}" for name in names] or ["/"]).strip("/")
    at_the_root = {name for name in about if posixpath.dirname(name) == root}
    return at_the_root if len(names) > len(at_the_root) else set()


def _why_not_read(name: str) -> str:
    suffix = _suffix(name)
    if suffix in SAVE_AS:
        return f"{suffix} files are not read. Save it as {SAVE_AS[suffix]}"
    return "it is a picture" if PICTURE.search(name) else "it is no kind of document that is read"


def _is_readable(name: str) -> bool:
    is_lock_file = posixpath.basename(name).startswith("~$")  # Office keeps one beside an open file
    return _suffix(name) in (*formats.READERS, *TABLE_SUFFIXES) and not is_lock_file


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _title(name: str) -> str:
    folder, base = posixpath.split(posixpath.splitext(name)[0])
    if folder and base.lower() in ("index", "readme"):
        base = posixpath.basename(folder)
    return re.sub(r"[-_]+", " ", base)
