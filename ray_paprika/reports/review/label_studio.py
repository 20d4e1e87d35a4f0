"""Timelines as Label Studio's tasks with predictions, and the labelling config that they need."""

import itertools
import json
import posixpath
import re
from collections.abc import Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.readers.label_studio import NO_STEP
from ray_paprika.readers.naming import VIDEO_SUFFIXES
from ray_paprika.reports.review.colours import GREY, STEP_COLOURS
from ray_paprika.reports.review.table import own_stretches, video_cell
from ray_paprika.store import storage
from ray_paprika.timelines.timeline import Row, Timeline

# Label Studio counts frames by the clock and this rate, whatever the file's own.
# A low rate makes long steps easy to drag.
FPS = 5
ALL_ARTICLES_UP_TO = 200  # steps; beyond it, the labels are those of the videos' own tasks
NOT_XML = re.compile(r"[\x00-\x1f\ufffe\uffff]")


def label_studio_config(timelines: Sequence[Timeline], knowledge: Knowledge) -> bytes:
    """The labels are listed here, since Label Studio does not let a task bring its own to a timeline."""
    wanted = {each.task or each.nearest_task for each in timelines}
    offers_all = len(knowledge.headlines) <= ALL_ARTICLES_UP_TO
    steps = [step for step, title in enumerate(knowledge.titles) if offers_all or title in wanted]

    view = Element("View")
    tasks = SubElement(view, "Choices", name="task", toName="video", layout="select", required="true")
    for title in dict.fromkeys(_label(knowledge.titles[step]) for step in steps):
        SubElement(tasks, "Choice", value=title)
    SubElement(view, "Video", name="video", value="$video", frameRate=str(FPS), height="360")
    SubElement(view, "Filter", name="find", toName="step", minlength="1", placeholder="Find a step")
    labels = SubElement(view, "TimelineLabels", name="step", toName="video")
    SubElement(labels, "Label", value=NO_STEP, background=GREY)
    names = dict.fromkeys(_label(knowledge.headlines[step]) for step in steps)
    for name, colour in zip(names, itertools.cycle(STEP_COLOURS)):
        SubElement(labels, "Label", value=name, background=colour)
    indent(view)
    return tostring(view, encoding="unicode").encode()


def label_studio_tasks(timelines: Sequence[Timeline]) -> bytes:
    tasks = [
        {
            "data": {"video": address, "video_id": video_cell(timeline.video_id), "fps": FPS},
            "predictions": [_prediction(timeline)] if timeline.task else [],
        }
        for timeline, address in zip(timelines, _addresses(timelines), strict=True)
    ]
    return json.dumps(tasks, ensure_ascii=False).encode()


def _label(name: str) -> str:
    return NOT_XML.sub(" ", name)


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
                "value": {"ranges": [frames], "timelinelabels": [_label(stretch["headline"] or NO_STEP)]},
                "score": round(stretch["confidence"], 3),
            }
        )
    score = sum(region["score"] for region in regions) / len(regions)
    choice = {"choices": [_label(str(timeline.task))]}
    task = {"id": "task", "from_name": "task", "to_name": "video", "type": "choices", "value": choice}
    return {"model_version": "paprika", "score": round(score, 3), "result": [*regions, task]}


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
