"""Plans with no language model, over a word-counting encoder."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ray_paprika.planning.agreement import Agreement
from ray_paprika.planning.alignment import abert
from ray_paprika.planning.choosing import NoArticleFits
from ray_paprika.planning.generic import most_typical
from ray_paprika.planning.library import Library, Method, in_order, texts_to_embed
from ray_paprika.planning.maker import Outline, PlanMaker
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.progress import past_and_remaining
from ray_paprika.readers.articles import Article
from ray_paprika.settings.planning import PlanSettings
from ray_paprika.timelines.order import Order

TEA = ["boil the water", "steep the leaves in the water", "pour the tea in the cup", "serve the tea"]
CHAI = ["boil the water", "steep the leaves in the water", "stir ginger in the tea", *TEA[2:]]
seeded = settings(derandomize=True, max_examples=60, deadline=None)


@pytest.fixture(scope="module")
def maker_of(word_encoder):
    def maker_of(articles=(), known=(), order=None):
        articles = [Article(*one) for one in articles]
        texts = texts_to_embed(articles, known)
        library = Library(articles, known, dict(zip(texts, word_encoder(texts), strict=True)), order)
        return PlanMaker(library, word_encoder, PlanSettings())

    return maker_of


def request(objective, *keywords, id="asked"):
    return Plan(id=id, objective=objective, keywords=keywords, steps=[])


def texts(steps):
    return [step.text for step in steps]


@seeded
@given(st.integers(0, 999), st.integers(1, 4), st.floats(0, 0.3))
def test_agreement_after_each_edit_is_the_mean_abert_score(seed, length, gap):
    rng = np.random.default_rng(seed)
    candidates = rng.normal(0, 0.5, (5, 3))
    peers = [rng.normal(0, 0.5, (size, 3)) for size in rng.integers(1, 6, 3)]
    agreement, plan = Agreement(candidates, peers, gap), list(range(length))

    def plain(rows):
        return np.mean([abert(peer @ candidates[rows].T, gap) for peer in peers])

    spans = [(start, stop) for start in range(length + 1) for stop in (start, min(start + 1, length))]
    middles = [[0], [1], [2], [3], [4], []]
    expected = [[plain(plan[:start] + middle + plan[stop:]) for middle in middles] for start, stop in spans]
    assert agreement.of(plan) == pytest.approx(plain(plan), abs=1e-5)
    np.testing.assert_allclose(agreement.after_edits(plan, spans), expected, atol=1e-5)


def test_a_lone_article_is_followed_as_written(maker_of):
    steps = [*TEA[:3], "pour the tea in the cup"]
    assert (
        texts(maker_of([("make tea", steps), ("make chai", CHAI)]).plan(request("make tea")).steps) == steps
    )


def test_a_keyword_chooses_the_article_with_it_in_the_title(maker_of):
    maker = maker_of([("make tea", TEA), ("make ginger tea", CHAI)])
    assert maker.plan(request("make tea", "ginger")).peers[0].title == "make ginger tea"
    assert maker.plan(request("make tea", "cup")).peers[0].title == "make tea"


def test_a_keyword_does_not_change_the_subject(maker_of):
    make = "make a big cold sweet glass of iced"
    maker = maker_of([(f"{make} coffee", ["brew the coffee", "add ice"]), (f"{make} ginger tea", CHAI)])
    assert maker.plan(request(f"{make} coffee", "ginger")).peers[0].title == f"{make} coffee"


def test_an_article_that_lacks_a_word_of_the_objective_needs_a_nearer_title(maker_of):
    def title_for(objective, steps):
        maker = maker_of([("make hot tea", steps)])
        return maker.outline(maker.search(request(objective))).peers[0].title

    assert title_for("make hot ginger", CHAI) == title_for("make hot ginger tea", TEA) == "make hot tea"
    with pytest.raises(NoArticleFits, match="never mentions: ginger"):
        title_for("make hot ginger", TEA)


def test_a_keyword_brings_in_a_step_where_its_own_article_has_it(maker_of):
    steps = maker_of([("make tea", TEA), ("brew tea", CHAI)]).plan(request("make tea", "ginger")).steps
    assert texts(steps) == CHAI
    assert (steps[2].method.title, steps[2].rank) == ("brew tea", 2)


def test_learnt_preconditions_place_a_borrowed_step(maker_of):
    ginger_first = np.array([[2, 0], [0, 1], [1, 3], [3, 4]])
    order = Order.of_learnt(np.array([0, 4, 9]), {1: ginger_first})
    maker = maker_of([("make tea", TEA), ("brew tea", CHAI)], order=order)
    assert texts(maker.plan(request("make tea", "ginger")).steps) == [CHAI[2], *TEA]


@pytest.mark.parametrize(
    "lender",
    [
        ("plant tea", ["dig a hole", "bury ginger", "wait a year"]),
        ("tea kettle", [*TEA[:2], "boil ginger in the kettle water"]),
    ],
)
def test_a_step_about_something_else_is_not_brought_in(maker_of, lender):
    assert texts(maker_of([("make tea", TEA), lender]).plan(request("make tea", "ginger")).steps) == TEA


def test_nothing_is_brought_into_the_past(maker_of):
    maker = maker_of([("make tea", TEA), ("brew tea", CHAI)])
    search, [method] = maker.search(request("make tea", "ginger")), maker.library.methods(0)
    assert texts(maker.tailor(Outline(search, [method], list(method), done=2)).remaining) == CHAI[2:]
    assert texts(maker.tailor(Outline(search, [method], list(method), done=3)).remaining) == TEA[3:]


def test_a_known_plan_is_not_made_from_itself(maker_of):
    known = [Plan(id="a", objective="tea", steps=CHAI), Plan(id="b", objective="tea", steps=TEA)]
    assert texts(maker_of(known=known).plan(request("tea", "ginger", id="a")).steps) == TEA
    assert texts(maker_of(known=known).plan(request("tea", "ginger", id="b")).steps) == CHAI


def test_drafts_add_what_they_share_and_not_a_stray_step(maker_of):
    maker = maker_of([("make tea", TEA)])
    start = maker.plan(request("make tea", "ginger"))
    drafts = [CHAI, [*CHAI[:3], "lift a car", *CHAI[3:]], [], [CHAI[2], *CHAI[2:]]]
    steps = maker.with_drafts(start, drafts).steps
    assert texts(steps) == CHAI
    assert [step.method.title for step in steps] == ["make tea", "make tea", None, "make tea", "make tea"]
    assert texts(maker.with_drafts(start, [["sing"]]).steps) == ["sing"]


@seeded
@given(st.integers(0, 999))
def test_every_step_is_real_and_none_is_brought_in_twice(maker_of, seed):
    rng = np.random.default_rng(seed)
    sentences = [f"{verb} the {thing}" for verb in ("cut", "fry", "add") for thing in ("egg", "ham", "leek")]
    known = [
        Plan(id=row, objective="hash", steps=rng.choice(sentences, rng.integers(1, 6), False).tolist())
        for row in range(rng.integers(1, 6))
    ]
    steps = maker_of(known=known).plan(request("hash", "leek", "ham", "!")).steps
    assert steps and len(set(texts(steps))) == len(steps)
    assert all(known[int(step.method.plan_id)].steps[step.rank] == step.text for step in steps)


def test_the_generic_plan_is_the_most_typical(word_encoder):
    plans = [["boil water", "add lemon"], ["boil water", "add tea"], ["boil milk", "add tea"]]
    assert most_typical([Method.written(steps, word_encoder) for steps in plans], 0.1).steps == plans[1]


def test_what_remains_follows_the_preconditions(maker_of):
    # Steps 0 and 1 are independent, and 3 comes before 2.
    order = Order.of_learnt(np.array([0, 4]), {0: np.array([[0, 3], [1, 3], [3, 2]])})
    [learnt] = maker_of([("make tea", TEA)], order=order).library.methods(0)
    [written] = maker_of([("make tea", TEA)]).library.methods(0)

    def remaining(method, done, current):
        return [step.rank for step in past_and_remaining(method, done, current)[1]]

    assert [step.rank for step in in_order(learnt)] == [0, 1, 3, 2]
    assert remaining(learnt, {1}, None) == [0, 3, 2]
    assert remaining(learnt, {1}, 1) == [1, 0, 3, 2]
    assert remaining(written, {1}, None) == [2, 3]
    assert remaining(written, {3}, None) == []
