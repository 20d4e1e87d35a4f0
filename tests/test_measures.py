"""Segmentation, step localization and procedure planning, against values worked out in the comments."""

import itertools

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared

from ray_paprika import DownstreamHead
from ray_paprika.evaluation import localization, procedure_planning, segmentation
from ray_paprika.evaluation.benchmark import build_samples
from ray_paprika.evaluation.estimates import Estimate
from ray_paprika.evaluation.tasks import TASKS
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.readers.annotations import AnnotatedVideo, Annotations, Step, read_steps
from ray_paprika.settings.load import load_config

TIMES = np.array([[start, start + 10] for start in range(0, 60, 10)])


def video(task, split, *spans):
    return AnnotatedVideo(task, split, [Step(start, end, key, key) for key, start, end in spans])


def annotations_of(**videos):
    return Annotations(videos, ["t", "u"], {key: key for key in "abcd"}, 0, 0)


def measured(metrics, targets, found):
    targets, scores = np.array(targets), np.eye(5)[np.array(found)]
    return {name: metric(targets, scores) for name, metric in metrics.items()}


def test_a_segment_has_the_latest_step_at_its_middle():
    annotations = annotations_of(v=video("t", "train", ("a", 8, 48), ("b", 22, 28)), bare=video("t", "train"))
    samples = build_samples(TASKS["segmentation"], annotations, {"v": TIMES, "bare": TIMES})
    assert (samples.rows.tolist(), samples.target.tolist()) == ([0, 1, 2, 3, 4, 5], [0, 1, 2, 1, 1, 0])


def test_segmentation_metrics():
    true = [0, 1, 1, 1, 1, 1, 2, 2, 0, 3, 3, 3]
    found = [0, 1, 0, 0, 1, 1, 2, 2, 2, 4, 4, 4]
    assert measured(segmentation.METRICS, true, found) == {
        "frame_accuracy": (6, 12),
        "without_idle": (5, 10),
        "edit": (0.5, 1),  # from 1 1 2 4 to 1 2 3 takes two edits
        # Four stretches are found and three are true. The overlaps are 1/5, 2/5 (with the same), 2/3 and 0.
        "F1_10": (4, 7),
        "F1_25": (4, 7),
        "F1_50": (2, 7),
    }
    nothing_found = measured(segmentation.METRICS, [1, 0], [0, 0])
    assert (nothing_found["edit"], nothing_found["F1_10"]) == ((0, 1), (0, 1))


def test_planning_metrics():
    assert measured(procedure_planning.METRICS, [[0, 1, 2]] * 3, [[0, 1, 2], [1, 0, 2], [0, 0, 3]]) == {
        "SR": (1, 3),
        "mAcc": (3 + 1 + 1, 9),
        "mIoU": (1 + 1 + 1 / 4, 3),
    }


def test_a_plan_is_seen_only_at_its_start_and_its_end():
    steps = ("a", 3, 12), ("b", 12, 25), ("c", 25, 40), ("d", 41, 55)
    samples = build_samples(TASKS["planning_3"], annotations_of(v=video("t", "train", *steps)), {"v": TIMES})
    assert (samples.rows.tolist(), samples.target.tolist()) == ([0, 3, 1, 5], [[0, 1, 2], [1, 2, 3]])


@given(st.integers(1, 6), st.integers(0, 4), st.integers(0, 1000))
def test_the_moments_are_the_best_in_order(segments, steps, seed):
    scores = np.random.default_rng(seed).standard_normal((segments, steps))
    choose = itertools.combinations if segments >= steps else itertools.combinations_with_replacement
    best = max(choose(range(segments), steps), key=lambda at: scores[list(at), range(steps)].sum())
    assert tuple(localization.best_moments(scores)) == best


def test_recall_is_pooled_within_a_task_and_averaged_over_tasks():
    annotations = annotations_of(
        seen=video("t", "train", ("b", 0, 10), ("a", 10, 20), ("c", 20, 30)),
        other=video("u", "train", ("d", 0, 10)),
        one=video("t", "test", ("b", 0, 10), ("a", 10, 20), ("a", 30, 40), ("c", 40, 50)),
        two=video("t", "test", ("c", 50, 60)),
        three=video("u", "test", ("d", 10, 20)),
    )
    chances = np.eye(5)[[2, 4, 0, 1, 0, 3]] + 0.01  # b, d, idle, a, idle, c
    scores = dict.fromkeys(["one", "two", "three"], chances)
    tallies = localization.recall(annotations, dict.fromkeys(scores, TIMES), scores)
    # In t: b, the second a, and one c of two. In u: d.
    assert Estimate.of_ratio(tallies).value == pytest.approx(100 * (3 / 4 + 1) / 2)


def test_crosstask_is_localized_in_its_listed_order():
    listed = localization.ordered_steps(read_steps(str(shared("crosstask")), "crosstask"))
    assert listed["Make Jello Shots"][:3] == ["pour water", "pour juice", "pour jello powder"]


def finished_fit(project, features, task):
    pipeline = Pipeline(load_config(project, [f"evaluate.tasks={task}", "evaluate.step_hidden=64"]))
    [fit] = pipeline.fits(features)
    return fit.build()


@pytest.mark.parametrize("task", ["segmentation", "step_localization", "planning_4"])
def test_each_task_is_learnt_and_has_errors(project, in_place, task):
    results = finished_fit(project, "raw", task).results
    assert [result.metric for result in results] == list(TASKS[task].metrics)
    assert [result.leads for result in results] == [True] + [False] * (len(results) - 1)
    assert all(20 < result.test.value <= 100 and result.test.error is not None for result in results)


def test_a_goal_tells_nothing_of_the_video_before_it(project, in_place):
    fit = finished_fit(project, "untrained", "planning_3")
    head, plan = (
        DownstreamHead.load(fit.trained.folder),
        pq.read_table(fit.outputs()["predictions"]).to_pylist()[-1],
    )
    [features] = [one.features for one in fit.trained.benchmark.stored.videos() if one.id == plan["video_id"]]
    changed = np.random.default_rng(0).standard_normal(features.shape, np.float32)
    changed[plan["segments"]] = features[plan["segments"]]
    predicted = head.predict(changed, plan["segments"])
    assert predicted["best"] == plan["best"]
    assert predicted["scores"] == pytest.approx(np.array(plan["scores"]), abs=1e-5)
    # Read as a whole, the changed video would have given another goal.
    goals = [
        head.source.encode(head.output, [one], "cpu")[0][plan["segments"][1]] for one in (features, changed)
    ]
    assert not np.allclose(*goals, atol=1e-2)
