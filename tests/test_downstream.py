import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import needs_gpu, random_knowledge

from benchmarks.plain import PlainTransformerHead
from ray_paprika.evaluation import downstream, transfer
from ray_paprika.evaluation.benchmark import build_samples
from ray_paprika.evaluation.contract import Problem
from ray_paprika.evaluation.downstream import Inputs, StepClassifier, add_gradients
from ray_paprika.evaluation.heads import PoolingHead, TransformerHead
from ray_paprika.evaluation.samples import Samples
from ray_paprika.evaluation.sizes import PADDED_SEGMENTS, POSITIONS
from ray_paprika.evaluation.tasks import TASKS
from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.readers.annotations import AnnotatedVideo, Annotations, Step
from ray_paprika.settings.schema import Evaluate

spans = st.lists(st.tuples(st.integers(0, 90), st.integers(1, 30)), min_size=1, max_size=6)
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=needs_gpu),
]


@given(spans)
def test_forecasting_sees_only_what_ended_before_the_target(spans):
    """The release's fault 1."""
    steps = sorted(Step(start, start + length, str(n), str(n)) for n, (start, length) in enumerate(spans))
    names = {str(n): str(n) for n in range(len(spans))}
    annotations = Annotations({"v": AnnotatedVideo("t", "train", steps)}, ["t"], names, 0, 0)
    times = np.array([[start, start + 10] for start in range(0, 120, 10)])
    samples = build_samples(TASKS["step_forecasting"], annotations, {"v": times})
    found = dict(zip(samples.target, np.split(samples.rows, samples.bounds[1:-1]), strict=False))
    for target in steps:
        earlier = [step for step in steps if step.start < target.start]
        expected = [
            row
            for row, (start, end) in enumerate(times)
            if end <= target.start and any(start < step.end and end > step.start for step in earlier)
        ]
        assert list(found.get(int(target.key), [])) == expected


def random_samples(count=90, seed=0):
    random = np.random.default_rng(seed)
    lengths, target = random.integers(1, 6, count), random.integers(0, 3, count)
    features = (
        np.eye(8)[np.repeat(target, lengths)] + 0.3 * random.standard_normal((lengths.sum(), 8))
    ).astype("f4")
    return features, Samples(np.arange(lengths.sum()), np.cumsum([0, *lengths]), target, np.arange(count) % 3)


@pytest.mark.parametrize("head", [PoolingHead, TransformerHead])
def test_a_prediction_does_not_depend_on_its_batch(head):
    """The release's fault 5."""
    inputs, model = Inputs(*random_samples(), pooled=head is PoolingHead, device="cpu"), head(8, 5, 16, 3)
    alone = torch.cat([model(*inputs(np.array([index]))) for index in range(10)])
    torch.testing.assert_close(model(*inputs(np.arange(10))), alone)


def test_folded_transformer_gives_the_stock_layers_logits():
    torch.manual_seed(0)
    ours = TransformerHead(32, 9, 16, 5)
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    segments, lengths = torch.randn(4, 9, 32), torch.tensor([9, 1, 4, 7])
    torch.testing.assert_close(ours(segments, lengths), PlainTransformerHead(ours)(segments, lengths))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("head", ["mlp", "transformer"])
def test_heads_learn_and_test_labels_choose_nothing(head, device):
    """The release's fault 2."""
    features, samples = random_samples()
    wrong = samples._replace(target=np.where(samples.split == 2, (samples.target + 1) % 3, samples.target))
    settings = Evaluate(
        epochs=15,
        batch_size=8,
        step_hidden=32,
        feedforward=16,
        mlp_learning_rate=0.01,
        transformer_learning_rate=0.01,
    )
    test = samples.in_split("test")
    honest, misled = (
        StepClassifier.fit(Problem(features, given, 3, head, settings, 0, device)).scores(
            features, given, test
        )
        for given in (samples, wrong)
    )
    assert np.mean(honest.argmax(1) == samples.target[test]) > 0.8
    np.testing.assert_array_equal(honest, misled)


def test_a_batch_in_pieces_gives_the_same_scores_and_gradients(monkeypatch):
    features, samples = random_samples()
    head = StepClassifier("transformer", {"width": 8, "positions": 3, "hidden": 16, "classes": 3}, "cpu")
    torch.nn.init.normal_(head.model.positions)
    inputs, batch = Inputs(features, samples, False, "cpu"), np.arange(40, 0, -1)

    def measure():
        head.model.zero_grad()
        add_gradients(head.model, inputs, batch, 0.1)
        return head.scores(features, samples, batch), [p.grad.clone() for p in head.model.parameters()]

    whole = measure()
    monkeypatch.setattr(downstream, "PADDED_SEGMENTS", 12)
    assert len(list(inputs.pieces(batch))) > 10
    torch.testing.assert_close(measure(), whole)


@pytest.mark.parametrize("head", ["mlp", "transformer"])
def test_one_very_long_sample_swells_neither_batches_nor_positions(head, monkeypatch):
    lengths = np.array([20_000, 20_000, 20_000, *[4] * 87])
    features = np.random.default_rng(0).standard_normal((lengths.sum(), 8), np.float32)
    samples = Samples(np.arange(lengths.sum()), np.cumsum([0, *lengths]), lengths % 3, np.arange(90) % 3)
    sizes, send = [], Inputs.send
    monkeypatch.setattr(Inputs, "send", lambda self, array: sizes.append(array.size) or send(self, array))
    fitted = StepClassifier.fit(Problem(features, samples, 3, head, Evaluate(epochs=1, step_hidden=8), 0))
    assert fitted.scores(features, samples, samples.in_split("test")).shape == (30, 3)
    assert max(sizes) <= PADDED_SEGMENTS
    assert len(fitted.model.positions) == POSITIONS


def test_knowledge_transfer_puts_the_successor_after_each_segment():
    knowledge = random_knowledge([2, 2], node_of_step=[0, 1, 1, 2])
    edges = sparse.csr_array(np.array([[0, 1, 0.5], [0, 0, 1], [0, 0, 0]]))
    graph, e = ProceduralGraph(knowledge, edges, [], None, None), knowledge.embeddings
    np.testing.assert_allclose(
        transfer.next_step_embeddings(graph, "articles"), [e[1], 0 * e[0], e[3], 0 * e[0]]
    )
    by_graph = [((e[1] + e[2]) / 2 + e[3]) / 2, e[3], e[3], 0 * e[0]]
    np.testing.assert_allclose(transfer.next_step_embeddings(graph, "graph"), by_graph, atol=1e-6)
    samples = Samples(np.array([0, 1]), np.array([0, 2]), np.array([0]), np.array([0]))
    joined, longer = transfer.interleaved(e[:2], e[2:], samples)
    assert (joined[longer.rows] == e[[0, 2, 1, 3]]).all()
