"""Finding the features that format 1 extracted. It knew a video by its folder, id, size and date."""

import numpy as np

from ray_paprika.readers.listing import Files, VideoFile
from ray_paprika.readers.naming import video_id_of
from ray_paprika.readers.video import is_plain
from ray_paprika.store import extracted, storage

LONGEST_SEGMENT = 1.1  # a short last piece joins the one before


def adoptable(output: str, encoder: str, seconds: float, files: Files) -> dict[str, str]:
    """By video id, the path of its features. Each is offered once, so an edit of equal size is extracted."""
    own_folder = extracted.format_1_folder(output, encoder, files.folder, seconds)
    sure: dict[str, tuple[str, str]] = {}
    likely: dict[str, list[tuple[str, str]]] = {}
    for folder in extracted.format_1_folders(output):
        found = _of_same_size(folder, files, encoder, seconds)
        dated = {video: (folder, path) for video, (path, same_date) in found.items() if same_date}
        sure |= dated
        if not dated and folder != own_folder:  # the project was copied, which gave every file a new date
            for video, (path, _) in found.items():
                likely.setdefault(video, []).append((folder, path))
    chosen = {video: offers[0] for video, offers in likely.items() if len(offers) == 1} | sure
    for folder in {folder for folder, _ in chosen.values()}:
        taken = [video for video, (source, _) in chosen.items() if source == folder]
        storage.write_json(f"{folder}/adopted.json", sorted(_adopted(folder).union(taken)))
    return {video: path for video, (_, path) in chosen.items()}


def _of_same_size(folder: str, files: Files, encoder: str, seconds: float) -> dict[str, tuple[str, bool]]:
    """The paths of features made in this way from a file of that id and size; and whether the dates agree."""
    marks = (entry.name.partition("/") for entry in storage.walk(f"{folder}/done"))
    done, adopted = {video_id_of(name): (name, stamp) for name, _, stamp in marks}, _adopted(folder)

    def offer(file: VideoFile) -> tuple[str, bool] | None:
        name, stamp = done[file.id]
        path, same_date = f"{folder}/features/{name}.npz", stamp == file.stamp.replace("/", "-")
        if not stamp.startswith(f"{file.size}-") or (file.id in adopted and not same_date):
            return None
        made = extracted.how_made(path)
        if not made or made[0] != encoder or not _is_cut_at(made[1], seconds) or _was_misread(file):
            return None
        return path, same_date

    known = list(files.where(files.has_id_in(done)))
    offers = zip(known, storage.map_on(folder, offer, known), strict=True)
    return {file.id: found for file, found in offers if found}


def _was_misread(file: VideoFile) -> bool:
    """Format 1 got the times or the picture of all but plain files wrong, so those are extracted again."""
    try:
        return not is_plain(file.path)
    except ValueError:
        return True  # extraction will say why it is unreadable


def _is_cut_at(times: np.ndarray, seconds: float) -> bool:
    length = times[0, 1] - times[0, 0]
    if len(times) == 1:
        return bool(length <= LONGEST_SEGMENT * seconds)
    return bool(abs(length - seconds) < 1e-3)


def _adopted(folder: str) -> set[str]:
    path = f"{folder}/adopted.json"
    return set(storage.read_json(path)) if storage.exists(path) else set()
