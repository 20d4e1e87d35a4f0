import itertools
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import webvtt
from hypothesis import given
from hypothesis import strategies as st

import ray_paprika
from ray_paprika.readers.articles import Article
from ray_paprika.simulation.corpus import numbered_articles, simulate
from ray_paprika.timelines.decoding import forward_backward, transitions

AWKWARD = Article("Pay $5 or $10 [bold]", [f"Step <b>{n}</b> --> $x_{n}^$ & on" for n in range(12)])


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = simulate(
        tmp_path_factory.mktemp("predict"), [AWKWARD, *numbered_articles(9, 90)], 1, 128, annotate=False
    )
    path.write_text(path.read_text() + "output: out")
    return path


def video_of(config, steps, seed=0):
    shown = np.repeat(np.load(config.parent / "steps.npy")[steps], 4, axis=0)
    return shown + 3 + 0.15 * np.random.default_rng(seed).standard_normal(shown.shape)


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 4))
def test_forward_backward_equals_the_sum_over_all_paths(seed, segments, steps):
    evidence, move = np.random.default_rng(seed).standard_normal((segments, steps)), transitions(steps)
    expected, rows = np.zeros_like(evidence), np.arange(segments)
    for path in itertools.product(range(steps), repeat=segments):
        expected[rows, path] += np.exp(evidence[rows, path].sum()) * np.prod(move[path[:-1], path[1:]])
    np.testing.assert_allclose(forward_backward(evidence), expected / expected.sum(1, keepdims=True))


def test_a_timeline_follows_the_video_even_out_of_order(config):
    order = [0, 1, 3, 2, 4, 5, 6, 7, 8, 9, 10, 11]
    timeline = ray_paprika.Predictor.load(config)(video_of(config, order))
    assert timeline.task == AWKWARD.title
    assert [step["step_id"] for step in timeline.steps] == order


def test_an_unfinished_video_gets_its_next_step(config):
    timeline = ray_paprika.Predictor.load(config, "predict.unfinished=true")(video_of(config, range(6)))
    assert timeline.next_steps[0]["step_id"] == 6


def test_a_single_segment_is_named_but_not_judged(config):
    timeline = ray_paprika.Predictor.load(config)(np.load(config.parent / "steps.npy")[5:6])
    assert (timeline.fit, timeline.segments[0]["step_id"]) == (None, 5)


def test_files_of_a_prediction_and_a_video_that_fits_nothing(config, tmp_path):
    np.save(tmp_path / "known.npy", video_of(config, range(12)))
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).standard_normal((60, 128)))
    result = ray_paprika.predict(config, tmp_path)
    known, noise = result["predictions"]
    assert (known["task"], noise["task"], noise["steps"]) == (AWKWARD.title, None, [])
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


def test_predicting_and_checking_do_not_load_ray(config):
    code = (
        "import sys, ray_paprika as p; c = sys.argv[1]; p.check(c); p.predict(c, sys.argv[2]); p.Adapter; "
        "sys.exit('ray' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, config, config.parent / "features"]).returncode == 0
