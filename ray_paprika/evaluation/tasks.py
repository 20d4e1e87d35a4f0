"""The table of downstream tasks. A new one is a file that makes a `Task`, and a row here."""

import pkgutil

from ray_paprika.errors import UserError
from ray_paprika.evaluation import classification
from ray_paprika.evaluation.contract import Task

TASKS = {
    "task_recognition": classification.TASK_RECOGNITION,
    "step_recognition": classification.STEP_RECOGNITION,
    "step_forecasting": classification.STEP_FORECASTING,
}


def task_named(name: str) -> Task:
    """A row of the table, or a user's own task as `module:name`."""
    if name in TASKS:
        return TASKS[name]
    if ":" not in name:
        raise UserError(f"evaluate.tasks: {name!r} is not a task. Choose from {', '.join(TASKS)}.")
    try:
        task = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"evaluate.tasks: cannot load {name!r} ({error}). Check PYTHONPATH.") from None
    if not isinstance(task, Task):
        raise UserError(f"evaluate.tasks: {name!r} must be a ray_paprika.evaluation.contract.Task.")
    return task
