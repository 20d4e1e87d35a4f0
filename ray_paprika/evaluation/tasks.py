"""The table of downstream tasks. A new one is a file that makes a `Task`, and a row here."""

from ray_paprika.errors import UserError
from ray_paprika.evaluation import classification, localization, procedure_planning, segmentation
from ray_paprika.evaluation.contract import Task
from ray_paprika.plugins import load_named

TASKS = {
    "task_recognition": classification.TASK_RECOGNITION,
    "step_recognition": classification.STEP_RECOGNITION,
    "step_forecasting": classification.STEP_FORECASTING,
    "segmentation": segmentation.SEGMENTATION,
    "step_localization": localization.STEP_LOCALIZATION,
    **{f"planning_{steps}": procedure_planning.planning(steps) for steps in procedure_planning.HORIZONS},
}


def task_named(name: str) -> Task:
    """A row of the table, or a user's own task as `module:name`."""
    if name in TASKS:
        return TASKS[name]
    task = load_named(name, "downstream task", TASKS)
    if not isinstance(task, Task):
        raise UserError(f"evaluate.tasks: {name!r} must be a ray_paprika.evaluation.contract.Task.")
    return task
