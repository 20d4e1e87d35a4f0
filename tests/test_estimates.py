"""Errors, verdicts and ties, on scores whose truth is known."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ray_paprika.evaluation.estimates import Estimate, mean, over_seeds
from ray_paprika.reports.ablation import Ablation, Row
from ray_paprika.reports.tables import as_csv, as_html
from ray_paprika.reports.verdict import Verdict

BASE = np.random.default_rng(0).integers(10, 80, 30)


def scored(hits, chances=100):
    pairs = zip(hits, np.broadcast_to(chances, len(hits)), strict=True)
    return Estimate.of_ratio({f"video {n}": pair for n, pair in enumerate(pairs)})


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100)), min_size=2, max_size=20))
def test_videos_of_one_size_give_the_paired_t_test(pairs):
    first, second = np.transpose(pairs)
    gain = scored(first) - scored(second)
    assert gain.value == pytest.approx(np.mean(first - second), abs=1e-9)
    assert gain.error == pytest.approx(stats.sem(first - second), abs=1e-9)
    if np.ptp(first - second):
        assert gain.is_above_zero == (stats.ttest_rel(first, second, alternative="greater").pvalue < 0.025)


def test_the_error_is_the_spread_over_fresh_videos_of_any_size():
    random, found = np.random.default_rng(0), []
    for _ in range(400):
        chances = random.integers(1, 30, 40)
        found.append(scored(random.binomial(chances, random.beta(1, 2, 40)), chances))
    spread = np.std([estimate.value for estimate in found])
    assert np.mean([estimate.error for estimate in found]) == pytest.approx(spread, rel=0.1)


def test_a_second_head_on_the_same_videos_is_no_new_evidence():
    assert mean([scored(BASE)] * 2).error == pytest.approx(scored(BASE).error)


def test_a_lead_that_one_seed_makes_is_noise():
    control = over_seeds({seed: scored(BASE) for seed in range(3)})
    lucky, steady = (
        {n: scored(BASE + lead) for n, lead in enumerate(leads)} for leads in ([9, 0, 0], [3] * 3)
    )
    assert not (over_seeds(lucky) - control).is_above_zero
    assert (over_seeds(steady) - control).is_above_zero


@pytest.mark.parametrize(
    ("raw", "untrained", "pretrained", "words"),
    [
        (BASE, BASE + 1, BASE + 2, "Training gained. "),
        (BASE, BASE + 9, BASE + 9, "gained nothing beyond noise. "),
        (BASE, BASE + 9, BASE[::-1] + 10, "gained nothing beyond noise. "),
        (BASE, BASE + 9, BASE + 5, "did harm"),
        (BASE + 9, BASE, BASE + 5, "nothing beyond noise over raw"),
        ([1], [2], [90], "one validation video"),
    ],
)
def test_the_verdict(raw, untrained, pretrained, words):
    verdict = Verdict(scored(raw), scored(untrained), scored(pretrained))
    assert words in verdict.words
    assert verdict.gained == ("nothing" not in verdict.words)


def test_settings_are_sorted_and_tie_on_validation_alone():
    def row(name, hits, **options):
        return Row(name, {0: {"validation": scored(hits), "test": scored(100 - hits)}}, **options)

    close = BASE + 5 - 3 * (np.arange(30) == 0)
    rows = [Row("broken", notes=["failed"]), row("far", BASE + 4), row("close", close), row("lead", BASE + 5)]
    controls = [row("raw", BASE, is_control=True), row("untrained", BASE + 6, is_control=True)]
    ablation = Ablation([*controls, *rows], {})
    assert [row.name for row in ablation.ties] == ["lead", "close", "untrained"]
    assert [(line[0], line[-1]) for line in ablation.table()[1]] == [
        ("raw", ""),
        ("untrained", "tie"),
        ("lead", "best"),
        ("close", "tie"),
        ("far", ""),
        ("broken", "failed"),
    ]


@pytest.mark.parametrize("name", ["=1+1", "+SUM(A1)", "-2 eggs", "@home", " =1", "\t=1"])
def test_a_name_is_never_a_formula(name):
    text = as_csv(([name, "gain"], [[name, -1.5], ["a = b", 2]])).decode()
    assert list(csv.reader(io.StringIO(text))) == [[f"'{name}", "gain"], [f"'{name}", "-1.5"], ["a = b", "2"]]


def test_a_name_is_never_markup():
    assert b"<script" not in as_html((["<script>"], [["<script>"]]), ["<script>"])
