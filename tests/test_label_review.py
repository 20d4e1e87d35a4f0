"""Labels beside the annotated steps."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support import label_rows

import ray_paprika
from ray_paprika.cli.display import show_result
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.reports import label_picture
from ray_paprika.settings.load import load_config

pytestmark = pytest.mark.usefixtures("in_place")


def training_videos(config):
    [notes] = Pipeline(load_config(config)).annotations.values()
    return {name: video for name, video in notes.videos.items() if video.split == "train"}


def test_label_accuracy_counts_the_segments_inside_annotated_steps(project):
    result, videos = ray_paprika.label(project, "labels.source=matched"), training_videos(project)
    knowledge, right = ray_paprika.load_graph(project, "labels.source=matched").knowledge, []
    for row in label_rows(result):
        middle = 9.6 * (row["segment"] + 0.5)
        if true := {step.name for step in videos[row["video_id"]].steps if step.start <= middle < step.end}:
            members = np.flatnonzero(knowledge.node_of_step == row["vnm"][0])
            right.append(any(knowledge.headlines[step] in true for step in members))
    [row] = json.loads(json.dumps(result["label_accuracy"]))
    assert (row["videos"], row["segments"], row["supplied"]) == (len(videos), len(right), False)
    assert row["accuracy"] == pytest.approx(100 * np.mean(right))
    assert 10 < row["accuracy"] < 100


def test_videos_whose_steps_were_supplied_are_counted_apart(project, tmp_path, capsys):
    videos = training_videos(project)
    with open(tmp_path / "given.csv", "w") as file:
        writer = csv.writer(file)
        writer.writerow(["video", "task", "step", "start", "end"])
        for name, video in list(videos.items())[:3]:
            writer.writerows([name, video.task, step.name, step.start, step.end] for step in video.steps)
    result = ray_paprika.label(project, f"corpus.annotations={tmp_path}/given.csv")
    found, given = result["label_accuracy"]
    assert (found["videos"], found["supplied"]) == (len(videos) - 3, False)
    assert (given["videos"], given["supplied"], given["accuracy"]) == (3, True, 100)
    show_result(result)
    assert "corpus.annotations gave" in capsys.readouterr().out


def test_a_picture_tells_the_time_task_scores_and_true_step(project, monkeypatch):
    name, video = next(iter(training_videos(project).items()))
    step, words, png = video.steps[1], [], label_picture.png
    number = int(step.start / 9.6 + 0.5)

    def read_and_draw(figure):
        words.extend(text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))
        return png(figure)

    monkeypatch.setattr(label_picture, "png", read_and_draw)
    result = ray_paprika.explain(project, name, number)
    assert (result["start"], result["true_steps"]) == (pytest.approx(9.6 * number), [step.name])
    assert Path(result["picture"]).read_bytes().startswith(b"\x89PNG")
    row = Pipeline(load_config(project)).labels.of_video(name)[number]
    time = "{}:{:02d} to".format(*divmod(int(result["start"]), 60))
    for part in (
        time,
        f"Task: {result['task']}",
        f"True step: {step.name}",
        f"any step: {row['best_score']:.1f}",
    ):
        assert part in "\n".join(words)
    assert "The true step" in words
