"""Deleting what some settings do not use."""

from collections.abc import Callable
from typing import Any

from ray_paprika.commands.status import EXTRACTED, IN_USE, MODEL, UNUSED, Survey
from ray_paprika.errors import UserError
from ray_paprika.settings.schema import Config
from ray_paprika.store import drafts, storage
from ray_paprika.store.locks import is_locked
from ray_paprika.store.stage import MANIFEST

Result = dict[str, Any]


def clean(config: Config, confirm: Callable[[Result], bool], *, extracted: bool, models: bool) -> Result:
    """`confirm` sees what would be deleted, and nothing is unless it agrees."""
    survey, output = Survey(config), config.output
    doomed = {UNUSED}
    if extracted:
        doomed.add(EXTRACTED)
    if models:
        doomed.add(MODEL)
    rows, folders, files = [], [], []
    for folder, row in zip(survey.folders, survey.folder_rows(), strict=True):
        if row["use"] in doomed:
            folders.append(row["folder"])
            rows.append(row)
        elif row["use"] == IN_USE and (unused := survey.unused_files(folder)):
            files += [f"{output}/{name}" for name in unused]
            rows.append(row | {"bytes": sum(unused.values()), "use": f"{len(unused):,} unused files"})
    result = {"unused": rows, "bytes": sum(row["bytes"] for row in rows), "deleted": False}
    if not confirm(result):
        return result

    for folder in survey.folders:
        if is_locked(f"{output}/{folder.name}/.lock"):
            raise UserError(f"Another run is writing {output}/{folder.name}. Clean when it has ended.")
    for path in folders:
        storage.delete(f"{path}/{MANIFEST}")  # first, so that half a folder never passes for a finished one
        storage.delete_folder(path)
    storage.map_files(storage.delete, files)
    drafts.remove_abandoned(output)
    return result | {"deleted": True}
