import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.readers.features import Video
from ray_paprika.settings.schema import Predict
from ray_paprika.timelines import histories
from ray_paprika.timelines.assembly import timeline_of
from ray_paprika.timelines.decoding import IDLE
from ray_paprika.timelines.evidence import Evidence
from ray_paprika.timelines.examples import Examples, Shown
from ray_paprika.timelines.guide import Guide
from ray_paprika.timelines.moves import Moves, smooth
from ray_paprika.timelines.order import Order
from ray_paprika.timelines.paths import best_path
from ray_paprika.timelines.weights import FITTED, Recall

SEEDS = st.integers(0, 1000)


def random_moves(seed, segments, steps, manner):
    normal = np.random.default_rng(seed).standard_normal
    cues = normal((segments, steps)), normal(segments), normal(segments), *normal((3, steps))
    return Moves(Evidence(*cues, 0, 0, 0, 0, 0), manner)


def over_all_paths(moves, recall, preconditions):
    segments, states = moves.likelihood.shape
    chances, done = np.zeros((segments, states)), np.zeros(moves.steps)
    for path in itertools.product(range(states), repeat=segments):
        weight = moves.start[path[0]] * moves.likelihood[np.arange(segments), path].prod()
        for rate, before, after in zip(moves.rates[1:], path, path[1:], strict=False):
            weight *= 1 if before == after else rate * moves.matrix[before, after]
        performed = [step for step in dict.fromkeys(path) if step < moves.steps]
        late = sum(preconditions[step, performed[:place]].any() for place, step in enumerate(performed))
        weight *= math.exp(recall.first_time * len(performed) + recall.late * late)
        weight *= math.factorial(moves.steps - len(performed)) ** recall.many_skipped
        chances[np.arange(segments), path] += weight
        done[performed] += weight
    return chances / chances[0].sum(), done / chances[0].sum()


@given(SEEDS, st.integers(1, 3), st.integers(1, 3))
def test_both_decoders_equal_the_sum_over_all_paths(seed, segments, steps):
    preconditions = np.triu(np.random.default_rng(seed).random((steps, steps)) < 0.6, 1)
    loose, faithful = (
        random_moves(seed, segments, steps, manner) for manner in (FITTED.loose, FITTED.faithful)
    )
    np.testing.assert_allclose(
        smooth(loose).chances, over_all_paths(loose, Recall(0, 0, 0), preconditions)[0], atol=1e-9
    )
    chances, at_end = histories.decode(faithful, FITTED.recall, preconditions)
    expected, done = over_all_paths(faithful, FITTED.recall, preconditions)
    np.testing.assert_allclose(chances, expected, atol=0.02)  # unlikely histories are thinned out
    np.testing.assert_allclose(at_end.chances @ at_end.done, done, atol=0.02)


def test_a_path_ignores_a_flicker_and_steps_that_are_not_allowed():
    chances = np.array(
        [[0.6, 0.3, 0.1]] * 5 + [[0.4, 0.5, 0.1]] + [[0.6, 0.3, 0.1]] * 4 + [[0.05, 0.05, 0.9]] * 3
    )
    free = np.zeros((2, 2), bool)
    both, neither = np.array([True, True]), np.array([False, False])
    assert best_path(chances, both, neither, free).tolist() == [0] * 10 + [IDLE] * 3
    assert best_path(chances, np.array([False, True]), neither, free).tolist() == [1] * 10 + [IDLE] * 3
    assert best_path(chances, both, both, free).tolist() == [0] * 5 + [1] * 5 + [IDLE] * 3


@given(SEEDS, st.integers(1, 12), st.integers(1, 8))
def test_a_path_shows_the_required_steps_while_there_is_room(seed, segments, steps):
    random = np.random.default_rng(seed)
    chances, done = random.dirichlet([0.2] * (steps + 1), segments), random.random(steps)
    shown = np.isin(
        np.arange(steps),
        best_path(chances, done > 0.3, done > 0.6, np.triu(np.ones((steps, steps), bool), 1)),
    )
    assert not shown[done <= 0.3].any()
    assert shown[done > 0.6].sum() == min((done > 0.6).sum(), segments)


def one_article(embeddings):
    count = len(embeddings)
    headlines = [f"Step {n}" for n in range(count)]
    return Knowledge(headlines, ["Task"] * count, np.zeros(count, int), np.arange(count), embeddings)


def read(guide, features, **settings):
    times = np.arange(len(features))[:, None] + [0.0, 1.0]
    return timeline_of(guide, Video("v", features.astype(np.float32), times), Predict(**settings), 0, None)


@pytest.mark.parametrize("unfinished", [False, True])
@pytest.mark.parametrize("segments, steps", [(1, 1), (1, 5), (2, 2), (30, 1), (3, 40), (30, 4)])
@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.filterwarnings("error")
def test_odd_shapes_and_still_videos_give_proper_chances(segments, steps, spread, unfinished):
    normal = np.random.default_rng(0).standard_normal
    guide = Guide(one_article(normal((steps, 16), np.float32)))
    timeline = read(guide, 1 + spread * normal((segments, 16)), unfinished=unfinished)
    assert (len(timeline.segments), len(timeline.checklist)) == (segments, steps)
    assert all(0 <= row["confidence"] <= 1 for row in timeline.segments + timeline.next_steps)
    assert all(0 <= row["chance_done"] <= 1 for row in timeline.checklist)


def test_learnt_preconditions_decide_what_is_out_of_order_and_what_comes_next():
    steps = np.eye(6, 32, dtype=np.float32)
    knowledge = one_article(steps)
    pairs = np.array([[0, 1], [0, 2], [0, 3], [1, 4], [2, 4], [3, 4], [4, 5]])
    learnt = Guide(knowledge, Order.of_learnt(knowledge.article_bounds, {0: pairs}))
    video = steps[np.repeat([0, 3, 1, 2, 4, 5], 5)] + 0.05 * np.random.default_rng(0).standard_normal(
        (30, 32)
    )
    assert read(Guide(knowledge), video).checklist[3]["status"] == "out_of_order"
    assert {row["status"] for row in read(learnt, video).checklist} == {"done"}
    assert {row["step_id"] for row in read(learnt, video[:10], unfinished=True).next_steps[:2]} == {1, 2}


def test_one_annotated_video_shows_how_steps_look():
    normal = np.random.default_rng(0).standard_normal
    looks, truth = normal((6, 64)), np.repeat([0, 2, 1, 4, 3, 5], 6)
    knowledge = one_article(normal((6, 64), np.float32))  # which says nothing
    annotated, unseen = (looks[truth] + normal((36, 64)) for _ in range(2))
    taught = Guide(
        knowledge, examples=Examples.learn([Shown(annotated, truth, truth, np.ones(36))], knowledge)
    )
    before, after = (
        np.mean([row["step_id"] for row in read(guide, unseen).segments] == truth)
        for guide in (Guide(knowledge), taught)
    )
    assert before < 0.5 < 0.8 < after


@given(SEEDS, st.integers(1, 30), st.integers(1, 8), st.sampled_from([0.1, 0.5, 3]), st.booleans())
def test_the_checklist_and_the_timeline_agree(seed, segments, steps, noise, unfinished):
    random = np.random.default_rng(seed)
    embeddings = np.eye(steps, 16, dtype=np.float32)
    video = embeddings[np.sort(random.integers(0, steps, segments))] + random.normal(0, noise, (segments, 16))
    timeline = read(Guide(one_article(embeddings)), video, unfinished=unfinished)
    stretches = {(row["step_id"], row["start"], row["end"]) for row in timeline.steps if row["headline"]}
    performed = [row for row in timeline.checklist if row["status"] != "skipped"]
    assert {row["step_id"] for row in performed} == {step for step, _, _ in stretches}
    assert {(row["step_id"], row["start"], row["end"]) for row in performed} <= stretches
    assert all(row["chance_done"] >= 0.5 for row in performed)
    assert not {row["step_id"] for row in timeline.next_steps} & {row["step_id"] for row in performed}


def test_too_few_segments_for_the_steps_are_warned_of():
    steps = np.eye(6, 32, dtype=np.float32)
    guide = Guide(one_article(steps))
    assert "4 segments for 6 steps" in read(guide, steps[[0, 2, 3, 5]]).warning
    assert read(guide, steps).warning is None


def test_decoded_videos_tell_articles_apart_where_the_embeddings_do_not():
    normal = np.random.default_rng(0).standard_normal
    looks, ranks = normal((20, 64), np.float32), np.repeat(np.arange(4), 4)
    names = [f"Name {n}" for n in range(20)]
    knowledge = Knowledge(names, names, np.arange(20) // 4, np.arange(20), normal((20, 64), np.float32))

    def video_of(article):
        steps = 4 * article + ranks
        return Shown(looks[steps] + normal((16, 64), np.float32), np.full(16, -1), steps, np.ones(16))

    examples = Examples.learn([video_of(article) for article in [*range(5)] * 3], knowledge)
    alone, taught = (
        [guide.chooser.choose(video_of(article).features, True).article for article in range(5)]
        for guide in (Guide(knowledge), Guide(knowledge, examples=examples))
    )
    assert alone != taught == [0, 1, 2, 3, 4]
    assert examples.annotated_of(range(4)) is None


def test_a_missing_step_keeps_its_place_unless_it_is_far_likelier_elsewhere():
    needed, written = np.ones(3, bool), np.triu(np.ones((3, 3), bool), 1)

    def path(in_place):
        second = np.array([0.2, 0, 0, in_place, 0, 0])
        is_early = np.arange(6) < 3
        chances = np.column_stack([is_early * (1 - second), second, ~is_early * (1 - second), np.zeros(6)])
        return best_path(chances, needed, needed, written).tolist()

    assert path(0.1) == [0, 0, 0, 1, 2, 2]
    assert path(0.01) == [1, 0, 0, 2, 2, 2]
