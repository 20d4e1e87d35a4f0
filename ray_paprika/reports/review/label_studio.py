"""Timelines as Label Studio's tasks with predictions, and the labelling config that they need."""

import json
import posixpath
from collections.abc import Sequence
from urllib.parse import quote

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.readers.label_studio import NO_STEP
from ray_paprika.readers.naming import VIDEO_SUFFIXES
from ray_paprika.reports.review.colours import GREY, STEP_COLOURS
from ray_paprika.reports.review.table import own_stretches, video_cell
from ray_paprika.reports.timeline import Row, Timeline
from ray_paprika.store import storage

# Label Studio counts frames by the clock and this rate, whatever the file's own.
# A low rate makes long steps easy to drag.
FPS = 5
CONFIG = f"""<View>
  <Header value="$task"/>
  <TimelineLabels name="step" toName="video" value="$steps"/>
  <Video name="video" value="$video" frameRate="{FPS}"/>
</View>
"""


def label_studio_tasks(timelines: Sequence[Timeline], knowledge: Knowledge) -> bytes:
    """A video that fits no article gets the steps of the nearest, and no prediction."""
    steps_of_task: dict[str, list[str]] = {each.task or each.nearest_task: [] for each in timelines}
    for title, headline in zip(knowledge.titles, knowledge.headlines, strict=True):
        if title in steps_of_task:
            steps_of_task[title].append(headline)
    tasks = []
    for timeline, address in zip(timelines, _addresses(timelines), strict=True):
        task = timeline.task or timeline.nearest_task
        data = {"video": address, "video_id": video_cell(timeline.video_id), "task": task, "fps": FPS}
        predictions = [_prediction(timeline)] if timeline.task else []
        tasks.append({"data": data | {"steps": _labels(steps_of_task[task])}, "predictions": predictions})
    return json.dumps(tasks, ensure_ascii=False).encode()


def _labels(steps: list[str]) -> list[Row]:
    labels = [
        {"value": step, "background": STEP_COLOURS[number % len(STEP_COLOURS)]}
        for number, step in enumerate(dict.fromkeys(steps))
    ]
    return [*labels, {"value": NO_STEP, "background": GREY}]


def _prediction(timeline: Timeline) -> Row:
    regions = []
    for number, stretch in enumerate(own_stretches(timeline)):
        first = round(stretch["start"] * FPS) + 1  # frames count from 1, and a range includes its last
        frames = {"start": first, "end": max(first, round(stretch["end"] * FPS))}
        regions.append(
            {
                "id": f"stretch{number}",
                "from_name": "step",
                "to_name": "video",
                "type": "timelinelabels",
                "value": {"ranges": [frames], "timelinelabels": [stretch["headline"] or NO_STEP]},
                "score": round(stretch["confidence"], 3),
            }
        )
    score = sum(region["score"] for region in regions) / len(regions)
    return {"model_version": "paprika", "score": round(score, 3), "result": regions}


def _addresses(timelines: Sequence[Timeline]) -> list[str]:
    """Local files are named from the folder above theirs, which is Label Studio's document root."""
    files = [
        each.source if (each.source or "").lower().endswith(VIDEO_SUFFIXES) else None for each in timelines
    ]
    folders = [posixpath.dirname(file) for file in files if file and storage.is_local(file)]
    root = posixpath.dirname(posixpath.commonpath(folders)) if folders else ""
    addresses = []
    for timeline, file in zip(timelines, files, strict=True):
        if file and not storage.is_local(file):
            addresses.append(file)
            continue
        inside = posixpath.relpath(file, root) if file else f"videos/{timeline.video_id}.mp4"
        addresses.append(f"/data/local-files/?d={quote(inside)}")
    return addresses
