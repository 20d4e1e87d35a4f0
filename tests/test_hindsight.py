"""Decoding whole videos against their articles."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import label_rows, random_knowledge

import ray_paprika
from ray_paprika.graph import walks
from ray_paprika.labels.hindsight import Hindsight
from ray_paprika.labels.names import articles_of_tasks, as_spelt_in, known_steps
from ray_paprika.readers.annotations import Step

KNOWLEDGE = random_knowledge([6, 1, 9, 4, 7], width=128)


def video_of(article, seed=0, noise=3.0):
    random = np.random.default_rng(seed)
    steps = np.repeat(np.arange(*KNOWLEDGE.article_bounds[article : article + 2]), 5)
    room, jitter = random.standard_normal(128), random.standard_normal((len(steps), 128))
    return steps, (KNOWLEDGE.embeddings[steps] + noise * (room + jitter)).astype(np.float32)


def best_steps(features):
    return np.argsort(-features @ KNOWLEDGE.embeddings.T, 1)[:, :3]


def decoded(videos, articles, known=None):
    features = np.concatenate(videos)
    return Hindsight(KNOWLEDGE)(features, list(map(len, videos)), articles, best_steps(features), known)[
        "step"
    ]


@given(st.integers(1, 5), st.integers(1, 4), st.integers(0, 99))
def test_the_chances_are_the_sum_over_all_walks(segments, steps, seed):
    likelihood = np.random.default_rng(seed).random((segments, steps))
    follow = (1 - walks.STAY) * walks.FOLLOW * np.eye(steps, k=1)
    jump = (1 - walks.STAY - follow.sum(1, keepdims=True)) * (1 - np.eye(steps)) / max(1, steps - 1)
    moves, expected = walks.STAY * np.eye(steps) + follow + jump, np.zeros((segments, steps))
    for walk in itertools.product(range(steps), repeat=segments):
        expected[range(segments), walk] += (
            likelihood[range(segments), walk].prod() * moves[walk[:-1], walk[1:]].prod()
        )
    found = walks.forward_backward(likelihood[None], np.array([steps]))[0]
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True))


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5))
def test_a_videos_labels_do_not_depend_on_its_neighbours(articles):
    videos = [video_of(article, seed)[1] for seed, article in enumerate(articles)]
    alone = [decoded([video], [article]) for video, article in zip(videos, articles, strict=True)]
    assert decoded(videos, articles).tolist() == np.concatenate(alone).tolist()


@pytest.mark.parametrize("task_is_known", [True, False])
def test_hindsight_beats_the_best_match(task_is_known):
    articles = [0, 2, 3, 4] * 5
    steps, videos = zip(*(video_of(article, seed) for seed, article in enumerate(articles)), strict=True)
    truth, matched = np.concatenate(steps), best_steps(np.concatenate(videos))[:, 0]
    found = decoded(videos, articles if task_is_known else [-1] * 20)
    assert np.mean(found == truth) > np.mean(matched == truth) + 0.15


def test_most_videos_of_noise_fit_no_article_nor_does_a_lone_segment():
    videos = np.random.default_rng(0).standard_normal((20, 40, 128), np.float32)
    assert np.mean(decoded(list(videos), [-1] * 20) == -1) > 0.7
    assert decoded([videos[0, :1]], [-1]).tolist() == [-1]


def test_known_steps_are_followed_against_the_scores():
    steps, features = video_of(0, noise=0.1)
    known = np.where(np.arange(len(steps)) < 3, 5, -1)
    found = decoded([features], [0], known)
    assert found[:3].tolist() == [5, 5, 5]
    assert found[5:].tolist() == steps[5:].tolist()


def test_tasks_find_their_article_by_name_or_by_the_nearest_title():
    titles = ["How to Make Pancakes", "Change a Flat Tire", "Task 12", "Brew green tea", "Brew green tea"]
    knowledge = dataclasses.replace(KNOWLEDGE, titles=[titles[one] for one in KNOWLEDGE.article_of_step])
    names = ["make  pancakes", "change flat tire", "Task 21", "12", "brew-green-tea", "Fold a shirt"]
    assert articles_of_tasks(knowledge, names).tolist() == [0, 1, -1, -1, 3, -1]


def test_an_annotated_segment_takes_the_step_that_fills_most_of_it():
    times = np.array([[0, 10], [10, 20], [20, 30], [30, 40]])
    steps = [Step(2, 13, "", "Step 1."), Step(13, 21, "", "step 4")]
    assert known_steps(KNOWLEDGE, 0, steps, times).tolist() == [1, 4, 4, -1]
    with pytest.raises(ValueError, match="'step 44' is not a step of 'task 0'; the nearest is 'step 4'"):
        known_steps(KNOWLEDGE, 0, [Step(0, 1, "", "step 44")], times)


def test_a_slip_of_the_pen_finds_its_step_unless_it_is_a_number_or_ambiguous():
    known = ["add 1 teaspoon of chaat masala to the bowl", "pour in the water slowly for part a"]
    assert as_spelt_in("Add 1 teaspoon of chat masala to the bowl.", known) == known[0]
    assert as_spelt_in("add 2 teaspoon of chaat masala to the bowl", known) not in known
    known.append("pour in the water slowly for part b")
    assert as_spelt_in("pour in the water slowly for part c", known) not in known


def test_labels_follow_the_decoded_node(project, in_place):
    graph = ray_paprika.load_graph(project).knowledge
    for row in label_rows(ray_paprika.label(project)):
        assert row["vnm"] == [graph.node_of_step[row["step"]]]
        assert graph.task_of_step[row["step"]] in row["vtm_wikihow"]
