"""Corrections come back as a table or from Label Studio, and lead the next run."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import label_rows
from timeline_cases import HOSTILE, knowledge_of, read_back, review_files, timeline

import ray_paprika
from ray_paprika import UserError
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE
from ray_paprika.labels.names import IDLE, article_with_steps, known_steps
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.readers.annotations import Step, read_steps
from ray_paprika.readers.tables import unguarded
from ray_paprika.reports.tables import as_csv
from ray_paprika.settings.load import load_config


def submitted(tasks):
    """As Label Studio exports tasks whose predictions were accepted."""
    return [
        task | {"annotations": [{"result": each["result"]} for each in task["predictions"]]} for task in tasks
    ]


def train(config, *settings):
    """As `pretrain`, without its logging."""
    pipeline = Pipeline(load_config(config, settings))
    pipeline.order.build()
    pipeline.examples.build()
    return pipeline.model.build()


def saved(path, tasks):
    path.write_text(json.dumps(tasks))
    return path


@given(st.text("'=+-@ a", max_size=5))
def test_a_guarded_cell_reads_back_as_it_was(text):
    [[cell, _]] = csv.reader(as_csv(([text, "x"], [])).decode().splitlines())
    assert unguarded(cell) == text
    assert not cell.startswith(tuple("=+-@ "))


def test_label_studio_gets_predictions_and_only_submitted_ones_come_back(tmp_path):
    odd = timeline("-odd", [*range(6, 14), None], tmp_path / "my videos/day 1/-odd.mp4")
    files = review_files(
        tmp_path, [odd, timeline("b", [0], tmp_path / "my videos/b.mp4"), timeline("c", [None])]
    )
    tasks = json.loads(Path(files["label_studio_tasks"]).read_text())
    assert tasks[0]["data"]["video"] == "/data/local-files/?d=my%20videos/day%201/-odd.mp4"
    region = tasks[0]["predictions"][0]["result"][1]
    assert region["value"]["ranges"] == [{"start": 51, "end": 100}]
    config = ElementTree.parse(files["label_studio_config"])
    assert {*HOSTILE, "(no step)"} < {label.get("value") for label in config.iter("Label")}
    assert config.find("TimelineLabels").get("name") == region["from_name"]
    assert [config.find("Video").get(key) for key in ("name", "frameRate")] == [region["to_name"], "5"]

    with pytest.raises(UserError, match="predictions do not count"):
        read_back(files["label_studio_tasks"])
    export = submitted(tasks)
    assert read_back(saved(tmp_path / "all.json", export)) == read_back(files["table"])
    export[1]["annotations"][0]["was_cancelled"] = True
    assert list(read_back(saved(tmp_path / "one.json", export))) == ["-odd"]
    page = review_files(tmp_path, [timeline("b", [1])], annotations=tmp_path / "one.json")["page"]
    assert '"video":"-odd"' in Path(page).read_text()


def test_exports_of_other_label_studio_projects(tmp_path):
    def annotation(day, kind, value):
        task = {"from_name": "task", "type": "choices", "value": {"choices": ["Tea"]}}
        return {"updated_at": f"2026-01-0{day}", "result": [task, {"type": kind, "value": value}]}

    by_sound = [annotation(day, "labels", {"start": day, "end": 9.5, "labels": ["Boil"]}) for day in (2, 1)]
    by_frame = [
        annotation(1, "timelinelabels", {"ranges": [{"start": 25, "end": 48}], "timelinelabels": ["Pour"]})
    ]
    tasks = [
        {"data": {"video_url": "/data/upload/3/0a1b2c3d-first.mp4"}, "annotations": by_sound},
        {"data": {"video": "s3://films/second%20take.mp4"}, "annotations": by_frame},
    ]
    path = saved(tmp_path / "export.json", tasks)
    assert read_back(path, 24) == {
        "first": ("Tea", [(2, 9.5, "Boil")]),
        "second take": ("Tea", [(1, 2, "Pour")]),
    }
    with pytest.raises(UserError, match=r"task 2 counts frames\. Set annotation_fps"):
        read_back(path)
    with pytest.raises(UserError, match="not JSON-MIN"):
        read_back(saved(path, [{"video": "a.mp4", "step": []}]))


def test_a_label_studio_export_serves_as_annotations_and_as_a_benchmark(project):
    predicted = ray_paprika.predict(project, project.parent / "features", "predict.pictures=0")
    tasks = json.loads(Path(predicted["label_studio_tasks"]).read_text())
    export = saved(project.parent / "export.json", submitted(tasks))
    found = [
        ray_paprika.check(project, f"corpus.annotations={path}", f"benchmarks.simulated.annotations={path}")
        for path in (export, predicted["table"])
    ]
    assert found[0] == found[1]
    assert len(read_back(export)) > 30


def test_idle_fills_segments_but_never_takes_a_short_steps_last():
    knowledge, times = knowledge_of({"Tea": ["Boil", "Pour"]}), 10 * np.stack([range(5), range(1, 6)], 1)
    marks = [(0, 12, "Boil"), (12, 33, ""), (33, 34, "Pour"), (34, 42, "")]
    steps = [Step(start, end, name, name) for start, end, name in marks]
    assert known_steps(knowledge, 0, steps, times).tolist() == [0, IDLE, IDLE, 1, NONE]


def test_corrections_find_the_right_one_of_two_articles_with_one_title():
    knowledge = knowledge_of({"Tea": ["Boil", "Pour"], "tea": ["Boil", "Whisk"]})
    found = [
        article_with_steps(knowledge, 0, [Step(0, 1, name, name)]) for name in ("Boil", "Whisk", "Juggle")
    ]
    assert found == [0, 1, 0]


@pytest.mark.parametrize("adapter", ["beliefs", "paper"])
def test_idle_stretches_get_no_step_and_a_corrected_task_wins(project, in_place, adapter):
    plain = ray_paprika.label(project)
    knowledge = Knowledge.load(str(Path(plain["steps"]).parent))
    task, step = knowledge.titles[-1], knowledge.headlines[-1]
    table = project.parent / "corrections.csv"
    table.write_text(
        f'video,task,step,start,end\nvideo000000,{task},,0,29\nvideo000000,{task},"{step}",29,99\n'
    )
    settings = f"corpus.annotations={table}", f"pretrain.adapter={adapter}", "pretrain.epochs=1"

    rows = label_rows(ray_paprika.label(project, *settings))
    for row in rows[:3]:
        assert (row["step"], row["vnm"], row["vtm_wikihow"]) == (NONE, [knowledge.nodes], [])
    assert rows[3]["step"] == len(knowledge.headlines) - 1
    others = [
        [row["step"] for row in each if row["video_id"] != "video000000"]
        for each in (rows, label_rows(plain))
    ]
    assert others[0] == others[1]
    assert train(project, *settings).manifest.updates


def test_corrections_improve_the_timelines_of_other_videos(project, in_place):
    """The wording of each article's second and third steps suggests the other one, so a person must tell."""
    knowledge = Knowledge.load(str(Path(ray_paprika.export_graph(project)["steps"]).parent))
    second, misleading = knowledge.article_bounds[:-1] + 1, knowledge.embeddings.copy()
    misleading[second], misleading[second + 1] = misleading[second + 1], misleading[second]
    np.save(project.parent / "steps.npy", misleading)
    table = project.parent / "annotations.csv"
    truth, held_out = read_back(table), read_steps(str(table)).held_out

    def accuracy(*settings):
        train(project, *settings)
        result = ray_paprika.predict(project, project.parent / "features", "predict.pictures=0", *settings)
        right = [
            any(
                start < row["start"] + 1 < end and step == row["headline"]
                for start, end, step in truth[video][1]
            )
            for row in pq.read_table(result["timeline"]).to_pylist()
            if (video := row["video_id"]) in held_out
        ]
        return np.mean(right)

    before, after = accuracy(), accuracy(f"corpus.annotations={table}")  # held-out rows are never read
    assert after > before + 0.1
