from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ray_paprika.errors import UserError
from ray_paprika.planning.alignment import StepSimilarity, abert, align
from ray_paprika.planning.keywords import keyword_coverage
from ray_paprika.planning.metrics import pair_by_id, score_pairs, summarise
from ray_paprika.planning.plans import Plan, read_plans, write_plans
from ray_paprika.settings.planning import ScoreSettings

TEA = ["boil water", "steep tea", "pour milk"]


@pytest.fixture
def score(word_encoder):
    def score(*step_pairs, judge=None, matcher="embedding", **fields):
        pairs = [(Plan(id="a", steps=r, **fields), Plan(id="a", steps=p)) for r, p in step_pairs]
        similarity = StepSimilarity((plan.steps for pair in pairs for plan in pair), word_encoder)
        return summarise(score_pairs(pairs, similarity, ScoreSettings(matcher=matcher), judge))

    return score


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=5),
        elements=st.floats(-1, 1, width=32),
    ),
    st.floats(0, 1),
)
def test_alignment_equals_brute_force(cosines, gap):
    rows, columns = cosines.shape
    best = max(
        sum(float(cosines[i, j]) for i, j in zip(left, right, strict=True))
        - gap * (rows + columns - 2 * size)
        for size in range(min(rows, columns) + 1)
        for left in combinations(range(rows), size)
        for right in combinations(range(columns), size)
    )
    assert abert(cosines, gap) == pytest.approx(best / np.sqrt((rows + 1) * (columns + 1)))
    links = align(cosines, gap)
    assert [i for i, _ in links if i is not None] == list(range(rows))
    assert [j for _, j in links if j is not None] == list(range(columns))
    assert sum(-gap if None in link else float(cosines[link]) for link in links) == pytest.approx(best)


def test_a_perfect_plan_even_with_a_repeated_step(score):
    steps = ["stir well", "add salt", "stir well"]
    expected = {"plans": 1, "abert": 3 / 4, "abert_scaled": 1, "a_sr": 100, "a_macc": 100, "a_miou": 100}
    assert score((steps, steps)) == pytest.approx(expected | {"repeated_steps": 100 / 3})


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        (["boil some water", "steep tea", "pour milk"], (100, 100, 100)),
        (["steep tea", "boil water", "pour milk"], (0, 100 / 3, 100)),
        (["boil water", "steep tea"], (0, 200 / 3, 200 / 3)),
        ([*TEA, "wash up"], (0, 75, 75)),
        (["boil water", "lift car", "loosen nuts"], (0, 100 / 3, 20)),
    ],
)
def test_order_metrics(score, predicted, expected):
    scores = score((TEA, predicted))
    assert (scores["a_sr"], scores["a_macc"], scores["a_miou"]) == pytest.approx(expected)


def test_miou_is_a_mean_over_plans_and_not_pooled(score):
    assert score((TEA, TEA), (["lift car"], ["wash up"]))["a_miou"] == 50


def test_empty_plans_score(score):
    for pair in [(TEA, []), ([], TEA)]:
        scores = score(pair)
        assert scores["abert"] == pytest.approx(-0.3 / 2)
        assert scores["a_sr"] == scores["a_macc"] == scores["a_miou"] == 0
    assert score(([], [])) == {
        "plans": 1,
        "abert": 0,
        "abert_scaled": 1,
        "a_sr": 100,
        "a_macc": 100,
        "a_miou": 100,
        "repeated_steps": 0,
    }


def test_each_distinct_step_is_embedded_once(word_encoder):
    seen = []
    StepSimilarity([TEA, TEA[::-1], ["wash up"]], lambda steps: seen.extend(steps) or word_encoder(steps))
    assert seen == [*TEA, "wash up"]


def test_coverage_counts_whole_words_in_either_number():
    steps = ["Slice the tomatoes and a berry", "boil the soy", "sauce the glasses with olive oil"]
    for keyword in ["tomato", "berries", "Olive Oil", "glass", "olives"]:
        assert keyword_coverage([keyword], steps) == 1, keyword
    for keyword in ["ice", "soy sauce", "lemon"]:
        assert keyword_coverage([keyword], steps) == 0, keyword


def test_an_unreadable_rating_is_counted_and_not_scored(score):
    scores = score(
        (TEA, TEA), (TEA, []), judge=lambda _: ["4", "hard to say"], objective="tea", keywords=["milk"]
    )
    assert (scores["a_relevance"], scores["a_relevance_unparsed"], scores["keyword_coverage"]) == (4, 1, 50)


def test_a_judge_can_match_the_steps(score):
    reworded = ["heat the kettle", "let it brew", "whiten it"]
    replies = ["Answer: [1, 2, 3]", "[1, 2, 9]", "[1, 2]"]
    scores = score(
        *[(TEA, reworded)] * 3, (TEA, []), matcher="judge", judge=lambda asked: replies[: len(asked)]
    )
    assert (scores["a_sr"], scores["a_sr_unparsed"]) == (50, 2)


def test_plans_pair_by_id():
    a, b = Plan(id="a", steps=["x"]), Plan(id="b", steps=["y"])
    assert pair_by_id([a, b], [b, a]) == [(a, a), (b, b)]
    with pytest.raises(UserError, match="no prediction:\n  b"):
        pair_by_id([a, b], [a])


def test_a_picture_is_relative_to_its_file(tmp_path):
    plan = Plan(id="é", steps=["a\u2028b"], image="start.jpg")
    write_plans(f"{tmp_path}/plans.jsonl", [plan])
    assert read_plans(f"{tmp_path}/plans.jsonl") == [
        plan.model_copy(update={"image": f"{tmp_path}/start.jpg"})
    ]


@pytest.mark.parametrize("line", ["{", '{"id": 2}', '{"id": 2, "steps": "boil"}', '{"id": "1", "steps": []}'])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "plans.jsonl").write_text(f'{{"id": 1, "steps": []}}\n{line}\n')
    with pytest.raises(UserError, match=r"plans\.jsonl, line 2"):
        read_plans(f"{tmp_path}/plans.jsonl")
