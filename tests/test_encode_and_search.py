import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import colour_clip, paprika, stored_files

import ray_paprika
from ray_paprika import Adapter, UserError
from ray_paprika.pipeline import encode, search
from ray_paprika.timelines.moments import best_peaks, best_runs

QUICK = "pretrain.epochs=1"
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def encoded(result):
    return {path.stem: dict(np.load(path)) for path in Path(result["features"]).iterdir()}


@pytest.fixture
def painting(tmp_path):
    (tmp_path / "videos").mkdir()
    for name, order in {"a": "red green blue", "b": "red red green blue blue"}.items():
        colour_clip(tmp_path / f"videos/{name}.mp4", [COLOURS[colour] for colour in order.split()])
    (tmp_path / "paint.md").write_text("# Paint\n\n1. Paint it red\n2. Paint it green\n3. Paint it blue\n")
    np.save(tmp_path / "wording.npy", np.eye(3))
    (tmp_path / "config.yaml").write_text(
        "output: out\nknowledge: {articles: paint.md, dedup_embeddings: wording.npy}\n"
        "encoder: {name: 'colour_encoder:ColourEncoder'}\n"
        "corpus: {video_folder: videos, segment_seconds: 1}\n"
    )
    return tmp_path / "config.yaml"


def test_encode_gives_the_adapters_features_and_redoes_only_what_changed(project, in_place, tmp_path):
    folder = shutil.copytree(project.parent / "features", tmp_path / "new")
    result = ray_paprika.encode(project, folder, QUICK)
    assert result["model"] == ray_paprika.pretrain(project, QUICK)["model"]
    adapter, found = Adapter.load(result["model"]), encoded(result)
    assert result["videos"] == len(found) == 36
    for name, arrays in found.items():
        np.testing.assert_array_equal(arrays["features"], adapter.encode(folder / f"{name}.npy"))
        assert arrays["times"][1].tolist() == [9.6, 19.2]

    before = stored_files(result["features"])
    np.save(folder / "video000000.npy", np.load(folder / "video000000.npy")[:3])
    (folder / "video000001.npy").unlink()
    Path(result["features"], "video000002.npz").write_bytes(b"cut")
    again = ray_paprika.encode(project, folder, QUICK)
    after = stored_files(again["features"])
    assert {path.stem for path in before if after.get(path) != before[path]} == set(sorted(found)[:3])
    assert len(encoded(again)["video000000"]["features"]) == 3
    assert len(after) == 35

    assert list(encoded(ray_paprika.encode(project, folder / "video000005.npy", QUICK))) == ["video000005"]
    np.save(folder / "narrow.npy", np.ones((4, 5)))
    with pytest.raises(UserError, match=r"narrow\.npy"):
        ray_paprika.encode(project, folder, QUICK)
    assert ray_paprika.encode(project, folder, QUICK, "corpus.skip_unreadable=true")["videos"] == 35


def test_a_wrong_path_does_not_wait_for_training(project):
    with pytest.raises(UserError, match="does not exist"):
        ray_paprika.encode(project, project.parent / "absent")
    assert not (project.parent / "out").exists()


def test_large_inputs_go_to_ray_with_the_same_results(simulated, ray_session, monkeypatch, tmp_path):
    features, step = simulated.parent / "features", "Crack the eggs into a bowl"
    alone = encoded(ray_paprika.encode(simulated, features))
    hits = ray_paprika.search(simulated, step)["hits"]
    monkeypatch.setattr(encode, "RAY_FROM_BYTES", 0)
    monkeypatch.setattr(encode, "JOB_BYTES", 50_000)
    monkeypatch.setattr(search, "RAY_FROM_BYTES", 0)
    on_ray = encoded(ray_paprika.encode(simulated, shutil.copytree(features, tmp_path / "copy")))
    assert on_ray.keys() == alone.keys()
    for name in alone:
        np.testing.assert_allclose(on_ray[name]["features"], alone[name]["features"], atol=1e-4)
    assert ray_paprika.search(simulated, step)["hits"] == hits


@pytest.mark.parametrize("large", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_video_files_are_encoded_and_searched_by_phrase(painting, in_place, monkeypatch, large):
    if large:
        monkeypatch.setattr(encode, "RAY_FROM_BYTES", 0)
        monkeypatch.setattr(encode, "JOB_BYTES", 1)
    found = encoded(ray_paprika.encode(painting, painting.parent / "videos", QUICK))
    assert {name: arrays["features"].shape for name, arrays in found.items()} == {"a": (6, 3), "b": (10, 3)}
    result = ray_paprika.search(painting, "anything green", hits=2)
    assert (result["step"], result["found_by"]) == (None, "scores")
    moments = sorted((hit["video_id"], hit["start"], hit["end"]) for hit in result["hits"])
    assert moments == [("a", 2, 4), ("b", 4, 6)]


@pytest.mark.parametrize("source", ["decoded", "matched"])
def test_a_step_is_found_where_it_is_performed(project, in_place, source):
    with open(project.parent / "annotations.csv") as file:
        rows = list(csv.DictReader(file))
    step = rows[2]["step"]
    result = ray_paprika.search(project, f" {step.upper()}.", f"labels.source={source}", hits=3)
    assert (result["step"], result["found_by"]) == (step, "labels")
    assert len(result["hits"]) == 3
    assert result["hits"] == sorted(result["hits"], key=lambda hit: -hit["score"])
    for hit in result["hits"]:
        [truth] = [row for row in rows if (row["video"], row["step"]) == (hit["video_id"], step)]
        assert float(truth["start"]) <= 9.6 * (hit["segment"] + 0.5) <= float(truth["end"])


def test_a_phrase_without_an_encoder_names_the_setting_and_the_nearest_steps(project):
    done = paprika("search", project, "crack some eggs")
    assert done.returncode == 2
    assert "encoder.name" in done.stderr
    assert "Crack the eggs" in done.stderr


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(0, 99), st.integers(1, 30))
def test_moments_are_distinct_and_stay_within_a_video(lengths, seed, count):
    random, lengths = np.random.default_rng(seed), np.array(lengths)
    video = np.repeat(np.arange(len(lengths)), lengths)
    scores, chosen = random.integers(0, 6, len(video)).astype(float), random.random(len(video)) < 0.5
    peaks, runs = best_peaks(scores, lengths, count), best_runs(chosen, scores, lengths, count)
    assert peaks[0].score == scores.max()
    assert all(chosen[run.first : run.last + 1].all() for run in runs)
    for moments in (peaks, runs):
        assert len(moments) <= count
        for one in moments:
            assert video[one.first] == video[one.last]
            assert one.score == scores[one.peak] == scores[one.first : one.last + 1].max()
            rivals = [other for other in moments if other != one and video[other.peak] == video[one.peak]]
            assert all(other.first > one.last + 1 or other.last < one.first - 1 for other in rivals)
