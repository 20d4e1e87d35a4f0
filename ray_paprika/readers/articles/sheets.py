"""Articles in a table or a workbook: a row for each step, or a row for each article."""

import itertools
import re

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers import tables
from ray_paprika.readers.articles.article import Article, one_line
from ray_paprika.readers.articles.records import steps_in_text
from ray_paprika.readers.articles.shapes import ROW_NUMBER
from ray_paprika.readers.articles.vocabulary import STEP_WORDS, plain

NAMES = {
    "task": "title, article, recipe, name, titel, rezept, titre, recette, título, receta, 标题, 任务",
    "step": "headline, schritt, étape, paso, passo, шаг, 步骤, 手順, step no, step number, no, nr",
    "text": "step text, instruction, action, activity, instructions, directions, method, steps, description, "
    "step description, aktion, anweisung, acción, действие, 操作",
    "video": "video id",
    "start": "start time",
}
COLUMNS = {column: names.split(", ") for column, names in NAMES.items()}
HEADERS = (("task", "step"), ("step", "text"), ("task", "text"), ("text",), ("step",))  # best first


def table_articles(path: str, title: str, among_others: bool) -> list[Article]:
    """`title` serves a table with no task column. One that is `among_others` may be something else."""
    found = _tables(path)
    rows: list[tuple[str, str]] = []
    for table in found:
        if among_others and (table.heading("video") or table.heading("start")):
            raise UserError(f"{path} looks like annotations of videos, not like articles.")
        rows += _tasks_and_steps(path, table, table.sheet if len(found) > 1 else title)
    spelling = tables.one_spelling(task for task, _ in rows)
    steps: dict[str, list[str]] = {}
    for task, step in rows:
        steps.setdefault(spelling[task], []).extend([one_line(step)] if step else [])
    return [Article(task, headlines) for task, headlines in steps.items()]


def _tables(path: str) -> list[tables.Table]:
    errors = []
    for header in HEADERS:
        try:
            return tables.read_tables(path, {column: COLUMNS[column] for column in header}, COLUMNS)
        except UserError as error:
            if "needs a header" not in str(error):
                raise
            errors.append(error)
    raise errors[0]


def _tasks_and_steps(path: str, table: tables.Table, title: str) -> list[tuple[str, str]]:
    rows = [(place, table.pick(cells)) for place, cells in itertools.islice(table.lines, limits.STEPS + 1)]
    limits.refuse_above(limits.STEPS, len(rows), "steps", path, "Keep the articles that your videos show.")
    numbers = [cells["step"] for _, cells in rows if cells["step"]]
    is_counted = bool(numbers) and all(map(_is_number, numbers))
    counts_once = is_counted and len(set(numbers)) == len(numbers)
    column = "text" if table.heading("text") and (is_counted or not table.heading("step")) else "step"
    has_tasks = bool(table.heading("task"))
    if column == "step" and counts_once and len({cells["task"] for _, cells in rows}) == len(rows) > 1:
        column, has_tasks = "task", False  # "Step | Task", with a task to a row
    if not has_tasks and not counts_once and sum(map(bool, table.header)) > 1:
        raise UserError(f"{path} needs a header row with the columns task, step. It has no task column.")

    found, task = [], "" if has_tasks else title
    for place, cells in rows:
        task = (cells["task"] if has_tasks else "") or task  # merged cells name the task only once
        text = cells[column]
        if not task:
            raise UserError(f"{place}: the step has no task. Fill it in.")
        if text.isdigit():
            raise UserError(f"{place}: the step is the number {text}. That column needs its text.")
        holds_several = column == "text" and not is_counted and "\n" in text
        found += [(task, step) for step in (steps_in_text(path, text) if holds_several else [text])]
    return found


def _is_number(cell: str) -> bool:
    return bool(ROW_NUMBER.fullmatch(cell)) and (not re.match(r"\D", cell) or plain(cell) in STEP_WORDS)
