"""Label Studio's JSON export. Only what a person submitted is read, never a prediction."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ray_paprika.errors import UserError
from ray_paprika.readers import splits
from ray_paprika.readers.annotation_formats import AnnotatedVideo, Step
from ray_paprika.readers.naming import video_id_of
from ray_paprika.store import storage

NO_STEP = "(no step)"
# What Label Studio puts before an uploaded file's name.
UPLOADED = re.compile(r"^(/data/)?upload/\d+/[0-9a-f]{8}-")


def is_export(path: str) -> bool:
    return path.lower().endswith(".json")


def read_label_studio(path: str, fps: float | None) -> dict[str, AnnotatedVideo]:
    tasks = storage.read_json(path)
    if not isinstance(tasks, list):
        raise UserError(
            f"{path} is not a table, nor Label Studio's export. "
            "For COIN's format, set the benchmark's `format` to coin."
        )
    videos: dict[str, AnnotatedVideo] = {}
    for number, task in enumerate(tasks, 1):
        place = f"{path}, task {number}"
        try:
            data, results = task["data"], _submitted(task)
            if results is None:
                continue
            name = _video_id(data)
            if name in videos:
                raise UserError(f"{place}: video {name!r} is annotated in two tasks. Delete one.")
            videos[name] = _video(data, results, fps, place)
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise UserError(
                f"{place}: not Label Studio's format ({error!r}). Export the project as JSON, not JSON-MIN."
            ) from None
    if not videos:
        raise UserError(
            f"{path} holds no submitted annotation, and predictions do not count. "
            "Submit some tasks in Label Studio, and export the project as JSON."
        )
    return videos


def _submitted(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The results of the annotation that is marked as ground truth, or else of the latest."""
    kept = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
    if not kept:
        return None
    best = max(
        reversed(kept), key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at") or "")
    )
    return list(best["result"])


def _video_id(data: dict[str, Any]) -> str:
    if "video_id" in data:
        return video_id_of(str(data["video_id"]))
    address = data.get("video") or data["video_url"]
    path = address.partition("?d=")[2] or address.partition("?")[0]
    return video_id_of(unquote(UPLOADED.sub("", path)).rpartition("/")[2])


def _video(
    data: dict[str, Any], results: list[dict[str, Any]], fps: float | None, place: str
) -> AnnotatedVideo:
    chosen = [each["value"]["choices"][0] for each in results if each.get("from_name") == "task"]
    task = chosen[0] if chosen else data.get("task")
    if not task:
        raise UserError(f"{place} names no task. Put `task` in its data, or add Choices named `task`.")
    video = AnnotatedVideo(str(task), splits.require_split(data.get("split") or "", place))
    for start, end, name in _regions(results, data.get("fps") or fps, place):
        if name == NO_STEP:
            video.idle.append((start, end))
        else:
            video.steps.append(Step(start, end, name, name))
    return video


def _regions(
    results: list[dict[str, Any]], fps: float | None, place: str
) -> Iterator[tuple[float, float, str]]:
    for result in results:
        value = result.get("value", {})
        if result.get("type") == "labels" and "start" in value:  # on a video's sound track, in seconds
            yield from ((float(value["start"]), float(value["end"]), name) for name in value["labels"])
        for frames in value.get("ranges", []):
            if not fps:
                raise UserError(
                    f"{place} counts frames. Set annotation_fps to the frameRate of the project's Video tag, "
                    "which is 24 unless it is given."
                )
            # Frames count from 1, and a range includes its last.
            start, end = (frames["start"] - 1) / float(fps), frames["end"] / float(fps)
            yield from ((start, end, name) for name in value.get("timelinelabels", []))
