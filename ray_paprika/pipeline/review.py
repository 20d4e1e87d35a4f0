"""The files with which people correct timelines."""

import posixpath
from collections.abc import Sequence

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.readers.annotation_rows import annotation_rows
from ray_paprika.reports.review.label_studio import label_studio_config, label_studio_tasks
from ray_paprika.reports.review.page import Project, review_page
from ray_paprika.reports.review.table import annotation_table
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.timelines.timeline import Timeline


def write_review(
    config: Config, knowledge: Knowledge, timelines: Sequence[Timeline], folder: str
) -> dict[str, str]:
    """Returns the files' paths."""
    corpus = config.corpus
    rows = annotation_rows(corpus.annotations, corpus.annotation_fps) if corpus.annotations else []
    # Not the name of a benchmark's usual table, which a download might replace.
    stem = posixpath.splitext(posixpath.basename(corpus.annotations or "corrections"))[0]
    project = Project(config.output, knowledge, f"{stem}.csv", rows, corpus.annotation_fps is not None)
    files = {
        "page": ("review.html", review_page(timelines, project, folder)),
        "table": ("predicted.csv", annotation_table(timelines)),
        "label_studio_tasks": ("label_studio.json", label_studio_tasks(timelines)),
        "label_studio_config": ("label_studio.xml", label_studio_config(timelines, knowledge)),
    }
    for name, content in files.values():
        storage.write_bytes(f"{folder}/{name}", content)
    return {key: f"{folder}/{name}" for key, (name, _) in files.items()}
