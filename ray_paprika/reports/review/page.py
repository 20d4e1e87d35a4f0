"""The review page: one file that holds its data, its style and its script, and needs no network."""

import base64
import hashlib
import json
import os
import string
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE
from ray_paprika.labels.names import articles_of_tasks, plain_name
from ray_paprika.readers.annotation_formats import COLUMNS
from ray_paprika.readers.naming import VIDEO_SUFFIXES, video_id_of
from ray_paprika.reports.review.colours import STEP_COLOURS
from ray_paprika.reports.review.table import video_cell
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.timelines.timeline import Row, Timeline

SCRIPTS = (
    "edits.js",
    "reviews.js",
    "table.js",
    "dom.js",
    "list.js",
    "timeline.js",
    "checklist.js",
    "main.js",
)
MOST_STEPS = 50_000  # beyond it, the page offers only the articles that its videos come near


class Project(NamedTuple):
    """What the page must know besides the timelines."""

    output: str  # edits are remembered under it
    knowledge: Knowledge
    table_name: str  # of the file that the page saves
    rows: list[Row]  # of the annotations so far, with times in seconds
    counts_frames: bool  # whether the project reads times without a unit as frames


def review_page(timelines: Sequence[Timeline], project: Project, folder: str) -> bytes:
    """`folder` is where the page will lie."""
    style, script = _asset("page.css"), "\n".join(['"use strict";', *map(_asset, SCRIPTS)])
    # With no `<` in the data, no name can end its element.
    data = json.dumps(_data(timelines, project, folder), separators=(",", ":")).replace("<", "\\u003c")
    page = string.Template(_asset("page.html")).substitute(
        style=style, script=script, data=data, style_hash=_hash(style), script_hash=_hash(script)
    )
    return page.encode()


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


class _Articles:
    """Those that the page holds, by their places among them."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.listed: list[Row] = []
        self.places: dict[int, int] = {}

    def place(self, article: int) -> int:
        if article not in self.places:
            first, last = self.knowledge.article_bounds[article : article + 2]
            self.places[article] = len(self.listed)
            self.listed.append(
                {"title": self.knowledge.titles[first], "steps": self.knowledge.headlines[first:last]}
            )
        return self.places[article]

    def step(self, step_id: int | None) -> list[int] | None:
        """Its article's place, and its own in the article."""
        if step_id is None:
            return None
        article = int(self.knowledge.article_of_step[step_id])
        return [self.place(article), step_id - int(self.knowledge.article_bounds[article])]


def _data(timelines: Sequence[Timeline], project: Project, folder: str) -> Row:
    knowledge, articles = project.knowledge, _Articles(project.knowledge)
    if len(knowledge.headlines) <= MOST_STEPS:
        for article in range(len(knowledge.article_bounds) - 1):
            articles.place(article)
    rows_of_video = defaultdict(list)
    for row in project.rows:
        rows_of_video[video_id_of(row["video"])].append(row)
    tasks = {row["task"] for row in project.rows} | {each.task or each.nearest_task for each in timelines}
    names = sorted(tasks)
    article_of_task = dict(zip(names, articles_of_tasks(knowledge, names).tolist(), strict=True))

    videos = []
    for timeline in timelines:
        nearest = articles.place(article_of_task[timeline.task or timeline.nearest_task])
        rows = rows_of_video.pop(timeline.video_id, [])
        given = {"rows": rows, "given": _given(rows, article_of_task, articles)}
        videos.append(_predicted(timeline, articles, nearest, folder) | given)
    return {
        "project": fingerprint(project.output),
        "colours": STEP_COLOURS,
        "articles": articles.listed,
        "videos": videos,
        "table": {
            "name": project.table_name,
            "columns": list(dict.fromkeys([*COLUMNS, *(column for row in project.rows for column in row)])),
            "countsFrames": project.counts_frames,
            "otherRows": [row for rows in rows_of_video.values() for row in rows],
        },
    }


def _predicted(timeline: Timeline, articles: _Articles, nearest: int, folder: str) -> Row:
    stretches = [
        [
            _rounded(each["start"]),
            _rounded(each["end"]),
            articles.step(each["step_id"]),
            _rounded(each["confidence"]),
        ]
        for each in timeline.steps
    ]
    checklist = [
        [
            articles.step(row["step_id"]),
            row["status"] if row["due"] else "not_yet",
            _rounded(row["chance_done"]),
            row["precondition"],
        ]
        for row in timeline.checklist
    ]
    # Several articles may have the task's title.
    own = (row["step_id"] for row in timeline.checklist if row["task"] == timeline.task)
    first_step = articles.step(next(own, None))
    duration = _rounded(timeline.segments[-1]["end"])
    return {
        "id": timeline.video_id,
        "cell": video_cell(timeline.video_id),
        "link": _link(timeline.source, folder),
        "duration": duration,
        "article": None if timeline.task is None else first_step[0] if first_step else nearest,
        "nearest": nearest,
        "warning": timeline.warning,
        "stretches": stretches,
        "checklist": checklist,
        "next": [step["headline"] for step in timeline.next_steps if step["headline"]],
    }


def _given(rows: list[Row], article_of_task: dict[str, int], articles: _Articles) -> Row | None:
    """A video's annotations so far, in its article's words. A review starts from these."""
    timed = [
        (at, row) for at, row in enumerate(rows) if row["start"] != "" and 0 <= row["start"] < row["end"]
    ]
    if not timed:
        return None
    article = article_of_task[next((row["task"] for row in rows if row["task"]), "")]
    place = None if article == NONE else articles.place(article)
    steps = [] if place is None else articles.listed[place]["steps"]
    wording = {plain_name(step): step for step in steps}
    stretches = []
    for at, row in timed:
        name = row["step"] if row["step"] in steps else wording.get(plain_name(row["step"]), row["step"])
        stretches.append([row["start"], row["end"], name if row["step"] else None, at])
    return {"article": place, "stretches": stretches, "version": fingerprint(rows)}


def _link(source: str | None, folder: str) -> str | None:
    """Relative, so that a project can move with its videos."""
    if not source or not source.lower().endswith(VIDEO_SUFFIXES) or not storage.is_local(source):
        return None
    return quote(os.path.relpath(source, folder)) if storage.is_local(folder) else Path(source).as_uri()


def _rounded(number: Any) -> float | None:
    return None if number is None else round(number, 3)
