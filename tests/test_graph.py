import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering
from support import needs_gpu, random_knowledge

from ray_paprika.errors import UserError
from ray_paprika.graph import counting, nodes
from ray_paprika.graph.calibration import calibrate
from ray_paprika.graph.matching import Matcher, Scores
from ray_paprika.graph.procedural_graph import build_edges
from ray_paprika.graph.ranking import best_of_rows
from ray_paprika.labels.columns import best_walks
from ray_paprika.settings.schema import Graph

seeds = st.integers(0, 10**6)


def ranked(scores, keep):
    return sorted(range(len(scores)), key=lambda index: (-scores[index], index))[:keep]


@given(seeds)
def test_single_linkage_equals_scikit_learn(seed):
    vectors = np.random.default_rng(seed).standard_normal((60, 3)).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nodes, "BLOCK_SCORES", 400)
        ours = nodes.merge_steps(vectors, 0.04)
    oracle = AgglomerativeClustering(None, metric="cosine", linkage="single", distance_threshold=0.04)
    theirs = oracle.fit_predict(vectors)
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()
    assert list(dict.fromkeys(ours)) == list(range(ours.max() + 1))


def test_a_node_may_hold_many_like_steps_but_not_unlike_ones():
    node_of_step = np.append(np.zeros(80, int), np.arange(1, 201))
    others = [f"other {n}" for n in range(200)]
    nodes.refuse_swollen_nodes(node_of_step, ["Finished."] * 80 + others, None)
    with pytest.raises(UserError, match="swallows 80"):
        nodes.refuse_swollen_nodes(node_of_step, [f"step {n}" for n in range(80)] + others, None)


# "cpu:0" takes the PyTorch path that a GPU takes.
@pytest.mark.parametrize(
    ("device", "bf16"),
    [("cpu", False), ("cpu", True), ("cpu:0", False), pytest.param("cuda", False, marks=needs_gpu)],
)
@given(seed=seeds, steps=st.integers(1, 700), block=st.integers(1, 30))
def test_matching_equals_the_dense_definition(device, bf16, seed, steps, block):
    random = np.random.default_rng(seed)
    embeddings = random.integers(-3, 4, (steps, 6)).astype(np.float32)  # whole numbers, so scores often tie
    features = random.integers(-3, 4, (20, 6)).astype(np.float32)
    features[3] = 0
    node_of_step = nodes.merge_steps(random.standard_normal((steps, 4)), 0.01)
    found = Matcher(embeddings, node_of_step, block, device, bf16).match(features, 3, 2, threshold=15)
    dense = features @ embeddings.T
    for row, scores in enumerate(dense):
        by_node = np.full(node_of_step.max() + 1, -np.inf)
        np.maximum.at(by_node, node_of_step, scores)
        assert [node for node in found.nodes.ids[row] if node >= 0] == ranked(by_node, 3)
        assert [step for step in found.steps.ids[row] if step >= 0] == ranked(scores, 2)
    assert sorted(zip(*found.over_threshold[:2], strict=True)) == list(
        zip(*np.nonzero(dense > 15), strict=True)
    )


@given(seeds, st.sampled_from([2, 16, 200]), st.sampled_from([0, 3, 300]), st.sampled_from([1e-3, 1, 1e3]))
def test_bf16_changes_no_match_among_near_ties(seed, width, shared, scale):
    random = np.random.default_rng(seed)
    families = random.standard_normal((20, width)) + shared * random.standard_normal(width)
    embeddings = np.float32(families[random.integers(20, size=600)] + random.normal(0, 0.003, (600, width)))
    features = np.float32(scale * (random.standard_normal((30, width)) + families[0] / 2))
    threshold = float(np.quantile(features @ embeddings.T, 0.9))
    exact, quick = (
        Matcher(embeddings, np.arange(600) // 2, bf16=bf16).match(features, 3, 3, threshold)
        for bf16 in (False, True)
    )
    np.testing.assert_equal(quick[:2], exact[:2])
    assert set(zip(*quick.over_threshold, strict=True)) == set(zip(*exact.over_threshold, strict=True))


def test_a_segment_that_matches_thousands_of_steps_is_refused():
    with pytest.raises(UserError, match="the limit is 5,000"):
        Matcher(np.ones((6000, 2), np.float32), np.arange(6000)).match(np.ones((1, 2), np.float32), 3, 3, 1)


@given(seeds, st.integers(1, 4))
def test_transitions_join_only_neighbours_in_time(seed, parts):
    """The release's fault 3: segment 10 follows 9, not 1."""
    segment = np.concatenate([np.arange(12), np.arange(1), np.arange(4)])
    dense = np.random.default_rng(seed).integers(0, 3, (len(segment), 5)).astype(float)
    matches = Scores(*np.nonzero(dense), dense[dense > 0])
    total = counting.SparseSum((5, 5))
    for part in range(parts):
        total.add(counting.slice_rows(counting.transition_sums(matches, segment, 5), parts)[part].tocsr())
    expected = sum(np.outer(dense[row - 1], dense[row]) for row in np.flatnonzero(segment))
    assert (total.total().toarray() == expected).all()


def test_edges_keep_the_greatest_confidence_and_self_loops():
    knowledge = random_knowledge([2, 2], node_of_step=[0, 1, 0, 2])
    edges = build_edges(
        knowledge, np.array([0, 1, 1, 0, 3]), np.array([1, 0, 2, 2, 1]), 10.0 ** np.array([4, 5, 4, 6, 10])
    )
    assert edges.toarray() == pytest.approx(np.array([[0.6, 1, 1], [0.5, 0, 0], [0, 1, 0]]))


@given(seeds)
def test_neighbours_equal_the_best_of_all_walks(seed):
    """The release's fault 4: a node reached twice keeps its best score, and no neighbour is left out."""
    random = np.random.default_rng(seed)
    dense = random.choice([0, 0, 0, 0.25, 0.5, 0.75, 1], (30, 30)) * (
        random.random((30, 30)) < random.random()
    )
    starts = random.choice(30, 3, replace=False)
    reach = np.isin(np.arange(30), starts).astype(float)
    for table in itertools.islice(best_walks(sparse.csr_array(dense), 4, 5), 4):
        reach = (reach[:, None] * dense).max(0)
        found = best_of_rows(table, np.zeros(3, int), starts, 1, 5).ids[0]
        assert found[found >= 0].tolist() == [node for node in ranked(reach, 5) if reach[node]]


@pytest.mark.parametrize("size", [0.001, 1, 300])
def test_scaling_lets_three_steps_pass_at_any_score_size(size):
    random = np.random.default_rng(0)
    sample, steps = (
        size * random.standard_normal((300, 16), np.float32),
        random.standard_normal((400, 16), np.float32),
    )
    scale = calibrate(sample, steps, Graph()).score_scale
    assert (sample @ steps.T * scale > 10).sum(1).mean() == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(("length", "message"), [(1, "passes no step"), (1000, "over 100 steps")])
def test_the_papers_threshold_is_refused_where_it_does_not_fit(length, message):
    unit = nodes.unit_rows(np.random.default_rng(0).standard_normal((400, 16), np.float32))
    with pytest.raises(UserError, match=f"{message}.*best score runs from"):
        calibrate(unit * length, unit, Graph(matches_per_segment=None))
