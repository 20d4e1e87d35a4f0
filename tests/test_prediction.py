import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import webvtt

import ray_paprika
from ray_paprika.errors import UserError
from ray_paprika.hardware import one_torch_thread
from ray_paprika.readers.articles import Article
from ray_paprika.simulation.corpus import numbered_articles, simulate

AWKWARD = Article("Pay $5 or $10 [bold]", [f"Step <b>{n}</b> --> $x_{n}^$ & on" for n in range(12)])


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = simulate(
        tmp_path_factory.mktemp("predict"), [AWKWARD, *numbered_articles(9, 90)], 1, 128, annotate=False
    )
    path.write_text(path.read_text() + "output: out")
    return path


def video_of(config, steps, noise=0.15):
    """A step of -1 is a pause."""
    vectors = np.load(config.parent / "steps.npy")
    shown = np.repeat(np.vstack([vectors, 0 * vectors[0]])[list(steps)], 4, axis=0)
    return shown + 3 + noise * np.random.default_rng(0).standard_normal(shown.shape)


def test_a_timeline_follows_the_video_even_out_of_order(config):
    order = [0, 1, 3, 2, 4, 5, 6, 7, 8, 9, 10, 11]
    timeline = ray_paprika.Predictor.load(config)(video_of(config, order))
    assert timeline.task == AWKWARD.title
    assert [step["step_id"] for step in timeline.steps] == order


def test_the_checklist_has_what_was_skipped_and_what_came_too_early(config):
    video = video_of(config, [0, 1, 8, 2, 3, -1, 5, 6, 7, 9, 10, 11], noise=0.1)
    timeline = ray_paprika.Predictor.load(config)(video)
    assert [step["step_id"] for step in timeline.steps] == [0, 1, 8, 2, 3, None, 5, 6, 7, 9, 10, 11]
    odd = {row["step_id"]: row for row in timeline.checklist if row["status"] != "done"}
    assert {step: row["status"] for step, row in odd.items()} == {4: "skipped", 8: "out_of_order"}
    assert odd[4]["chance_done"] < 0.5 < odd[8]["chance_done"]
    assert (odd[4]["start"], odd[8]["start"], odd[8]["end"]) == (None, 8 * 9.6, pytest.approx(12 * 9.6))
    assert odd[8]["precondition"] == AWKWARD.steps[7]


def test_a_recording_of_two_tasks_gets_both(config):
    predictor = ray_paprika.Predictor.load(config)
    other = predictor.guide.steps(3)
    timeline = predictor(video_of(config, [*other, *range(12)]))
    assert timeline.tasks == [predictor.guide.title(3), AWKWARD.title]
    assert [step["step_id"] for step in timeline.steps] == [*other, *range(12)]
    assert [row["status"] for row in timeline.checklist] == ["done"] * (len(other) + 12)


def test_a_backwards_video_is_refused_unless_its_task_is_given(config):
    predictor, video = ray_paprika.Predictor.load(config), video_of(config, range(11, -1, -1))
    refused, given = predictor(video), predictor(video, AWKWARD.title)
    assert (refused.task, refused.nearest_task, given.task) == (None, AWKWARD.title, AWKWARD.title)
    assert "backwards" in refused.warning
    assert "backwards" in given.warning
    assert sum(row["status"] == "out_of_order" for row in given.checklist) == 11


def test_predict_tasks_names_the_article(config, tmp_path):
    np.save(tmp_path / "a.npy", video_of(config, range(12)))
    other, table = ray_paprika.Predictor.load(config).guide.title(2), tmp_path / "tasks.csv"
    arguments = config, tmp_path / "a.npy", f"predict.tasks={table}", "predict.pictures=0"
    table.write_text(f"video_id,task\na,{other}\nabsent,No such thing\n")
    [video] = ray_paprika.predict(*arguments)["predictions"]
    assert video["task"] == other
    assert "predict.min_fit" in video["warning"]
    table.write_text("video_id,task\na,No such thing\n")
    with pytest.raises(UserError, match=r"tasks\.csv, video a: No article has the title"):
        ray_paprika.predict(*arguments)


def test_a_stream_follows_two_tasks_and_keeps_a_bounded_past(config, monkeypatch):
    monkeypatch.setattr("ray_paprika.timelines.live.WINDOW", 70)
    predictor = ray_paprika.Predictor.load(config)
    steps, stream = [*range(12), *predictor.guide.steps(3)], predictor.stream()
    moments = [stream.push(row) for row in video_of(config, steps)]
    assert [moment.step_id for moment in moments[11:48:4]] == steps[2:12]
    assert moments[23].next_steps[0]["step_id"] == 6
    assert [row["step_id"] for row in moments[23].done] == steps[:6]
    assert (moments[-1].task, moments[-1].step_id) == (predictor.guide.title(3), steps[-1])
    assert len(stream._window) == 70
    assert predictor.stream().push(video_of(config, steps)[:24]) == moments[23]


def test_a_stored_model_is_used_even_without_the_corpus(config, in_place, tmp_path):
    shutil.copytree(config.parent, tmp_path / "copy", ignore=shutil.ignore_patterns("out"))
    config, quick = tmp_path / "copy/config.yaml", "pretrain.epochs=1"
    np.save(tmp_path / "new.npy", video_of(config, range(12)))

    def predicted(*overrides):
        return ray_paprika.predict(config, tmp_path / "new.npy", "predict.pictures=0", *overrides)

    assert predicted(quick)["model"] is None
    model = ray_paprika.pretrain(config, quick)["model"]
    assert (predicted(quick)["model"], predicted()["model"]) == (model, None)
    shutil.rmtree(config.parent / "features")
    assert (predicted(quick)["model"], predicted()["model"]) == (model, None)
    assert ray_paprika.Predictor.load(config, quick).learnt.order
    assert predicted(quick)["predictions"][0]["task"] == AWKWARD.title


def test_the_callers_threads_are_given_back_even_after_an_error():
    with one_torch_thread():  # puts the tests' own setting back
        torch.set_num_threads(2)
        with pytest.raises(ZeroDivisionError), one_torch_thread():
            assert torch.get_num_threads() == 1
            raise ZeroDivisionError
        assert torch.get_num_threads() == 2


def test_an_unfinished_video_gets_its_next_step(config):
    timeline = ray_paprika.Predictor.load(config, "predict.unfinished=true")(video_of(config, range(6)))
    assert timeline.next_steps[0]["step_id"] == 6
    found = [(row["status"], row["due"]) for row in timeline.checklist]
    assert found == [("done", True)] * 6 + [("skipped", False)] * 6


def test_a_single_segment_is_named_but_not_judged(config):
    timeline = ray_paprika.Predictor.load(config)(np.load(config.parent / "steps.npy")[5:6])
    assert (timeline.fit, timeline.segments[0]["step_id"]) == (None, 5)


def test_files_of_a_prediction_and_a_video_that_fits_nothing(config, tmp_path):
    np.save(tmp_path / "known.npy", video_of(config, range(12)))
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).standard_normal((60, 128)))
    result = ray_paprika.predict(config, tmp_path)
    known, noise = result["predictions"]
    assert (known["task"], noise["task"], noise["steps"]) == (AWKWARD.title, None, [])
    assert f"{noise['fit']:.3f}, under predict.min_fit=0.97" in noise["warning"]
    assert pq.read_table(result["checklist"])["status"].to_pylist() == ["done"] * 12
    assert json.loads(json.dumps(result)) == ray_paprika.predict(config, tmp_path)
    rows = pq.read_table(result["timeline"]).to_pylist()
    assert (len(rows), rows[1]["start"], rows[0]["headline"], rows[-1]["headline"]) == (
        108,
        9.6,
        AWKWARD.steps[0],
        None,
    )
    chapters = webvtt.read(known["chapters"])
    assert (len(chapters), chapters[0].start) == (12, "00:00:00.000")
    assert chapters[0].raw_text.startswith("Step &lt;b&gt;0")
    with open(known["picture"], "rb") as picture:
        assert picture.read(4) == b"\x89PNG"


def test_predicting_and_checking_do_not_load_ray(config, monkeypatch):
    """Not even with a cluster, and with more files than are hashed in one batch."""
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    code = (
        "import sys, ray_paprika as p, ray_paprika.pipeline.digests as d; c = sys.argv[1]; d.BATCH = 1; "
        "p.predict(c, sys.argv[2]); p.check(c); p.Adapter; sys.exit('ray' in sys.modules)"
    )
    for name in "ab":
        (config.parent / "two").mkdir(exist_ok=True)
        np.save(config.parent / f"two/{name}.npy", video_of(config, range(12)))
    assert subprocess.run([sys.executable, "-c", code, config, config.parent / "two"]).returncode == 0
