"""Which task each corpus video shows."""

import sys
from collections.abc import Container

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers import tables
from ray_paprika.readers.naming import video_id_of

COLUMNS = {"video_id": ["video"], "task_id": ["task"]}


def read_video_tasks(path: str, names_path: str | None, videos: Container[str]) -> dict[str, str]:
    """The task name of each of `videos` that has one."""
    names = _names_by_id(names_path)
    tasks: dict[str, str] = {}
    for place, cells in tables.read_rows(path, COLUMNS):
        video, task = video_id_of(tables.unguarded(cells["video_id"])), tables.unguarded(cells["task_id"])
        if video not in videos or not task:
            continue
        if names_path:
            name = names.get(task.removesuffix(".0"))
            if name is None:
                raise UserError(f"{place}: task {task!r} is not in {names_path}. Add it there.")
            task = name
        tasks.setdefault(video, sys.intern(task))  # HowTo100M lists some videos under several tasks
    if not tasks:
        raise UserError(f"{path} names none of the corpus's videos. Its ids must be the files' names.")
    limits.refuse_above(limits.TASKS, len(set(tasks.values())), "tasks", path, "Merge rare tasks.")
    spelling = tables.one_spelling(tasks.values())
    return {video: spelling[task] for video, task in tasks.items()}


def read_given_tasks(path: str, names_path: str | None) -> dict[str, str]:
    """The task of each video of a table, by its name or by an id that `names_path` lists."""
    names = _names_by_id(names_path)
    tasks: dict[str, str] = {}
    for place, cells in tables.read_rows(path, COLUMNS):
        video, task = video_id_of(cells["video_id"]), cells["task_id"]
        task = names.get(task.removesuffix(".0"), task)
        if task and tasks.setdefault(video, task) != task:
            raise UserError(
                f"{place}: video {video} already has the task {tasks[video]!r}. "
                "Leave out a recording of several tasks; they are found without it."
            )
    return tasks


def _names_by_id(path: str | None) -> dict[str, str]:
    listed = tables.read_headerless(path, 2) if path else ()
    # A column of ids with a blank in it is saved as floats.
    return {task.removesuffix(".0"): name for _, (task, name) in listed}
