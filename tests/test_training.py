"""The pretraining loop, without Ray."""

import copy
import dataclasses
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import needs_gpu, random_knowledge
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.plain import PlainPretraining
from ray_paprika.errors import UserError
from ray_paprika.labels.next_node import next_node
from ray_paprika.labels.objectives import Target
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pretraining import numpy_linear
from ray_paprika.pretraining.adapter import Adapter, adapter_class
from ray_paprika.pretraining.batches import WINDOW, BatchPlan, Shard, on_device
from ray_paprika.pretraining.choice import RATING, RATING_ERROR
from ray_paprika.pretraining.loop import Job, Trainer
from ray_paprika.pretraining.saved import checkpoint_name, latest_whole
from ray_paprika.pretraining.schedule import epochs_for
from ray_paprika.readers.shards import to_vector_column
from ray_paprika.settings.load import load_config
from ray_paprika.settings.schema import PAPER, Pretrain, Resources
from ray_paprika.store import storage

CPU, WIDTH, SIZES = torch.device("cpu"), 16, [5, 5, 5, 5]
KNOWLEDGE = random_knowledge(SIZES, WIDTH)
TARGETS = [Target("vnm", 20, 1.0), Target("next", 20, 1.0), Target("vtm_wikihow", 4, 1.0)]
ALL_KINDS = [*TARGETS, Target("vtm_corpus", 4, 1.0), Target("own_parts:PREVIOUS", 20, 1.0)]
# The steps look quite unlike their embeddings, so only labels can teach them.
LOOKS = np.random.default_rng(1).standard_normal((20, WIDTH), np.float32)


def video_of(number):
    """Its steps and its features."""
    random = np.random.default_rng(number)
    steps = np.repeat(5 * (number % 4) + random.permutation(5), random.integers(1, 4, 5))
    return steps, LOOKS[steps] + 0.3 * random.standard_normal((len(steps), WIDTH), np.float32)


def shard_of(path, videos):
    """From pairs of steps and features."""
    steps, lengths = np.concatenate([steps for steps, _ in videos]), [len(steps) for steps, _ in videos]
    table = {
        "video_id": np.repeat(np.arange(len(videos)), lengths).astype(str),
        "segment": np.concatenate([np.arange(length) for length in lengths]),
        "vnm": steps[:, None].tolist(),
        "vsm": steps[:, None].tolist(),
        "vtm_wikihow": (steps[:, None] // 5).tolist(),
        "vtm_corpus": (steps[:, None] % 4).tolist(),
    }
    pq.write_table(pa.table(table), f"{path}.labels")
    features = to_vector_column(np.concatenate([features for _, features in videos]))
    pq.write_table(pa.table({"video_id": table["video_id"], "features": features}), f"{path}.features")
    return Shard(len(steps), f"{path}.features", f"{path}.labels")


def job_in(folder, videos=None, knowledge=KNOWLEDGE, targets=TARGETS, **settings):
    folder.mkdir(exist_ok=True)
    settings = Pretrain(**{"epochs": 4, "batch_size": 64, "hidden": 32, "learning_rate": 0.01} | settings)
    videos = videos or [video_of(number) for number in range(48)]
    torch.manual_seed(0)
    adapter = adapter_class(settings.adapter).create(settings, knowledge, [rows for _, rows in videos])
    adapter.save(f"{folder}/start")
    knowledge.save(str(folder))
    shards = [shard_of(folder / str(first), videos[first::3]) for first in range(3)]
    window = WINDOW if adapter.reads_the_past else 1
    arrange = adapter.arrangement(targets, knowledge)
    plan = BatchPlan(shards, targets, settings.batch_size, window, settings.epochs, 0, arrange)
    return Job(settings, plan, f"{folder}/start", str(folder), Resources(checkpoint_seconds=0))


def trained(job, device=CPU, probe=None):
    trainer = Trainer(job, device, probe)
    trainer.run(job.plan.batches())
    return trainer


def losses(trainer):
    return [entry["loss/total"] for entry in trainer.record.history]


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


@given(
    st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=5), min_size=1, max_size=8),
    st.integers(1, 40),
    st.sampled_from([1, 5, 100]),
    st.integers(1, 4),
)
def test_an_epoch_shows_every_segment_in_whole_windows(tmp_path_factory, shards, size, window, workers):
    folder, numbers, stored = tmp_path_factory.mktemp("plan"), itertools.count(), []
    for lengths in shards:
        videos = [np.array([next(numbers) for _ in range(length)]) for length in lengths]
        stored.append(shard_of(folder / str(len(stored)), [(rows, rows[:, None] + 0.0) for rows in videos]))
    places = [segment % window for lengths in shards for length in lengths for segment in range(length)]
    plan = BatchPlan(stored, TARGETS[:1], size, window, 1, 0)
    seen = []
    for rank in range(workers):
        batches = list(plan.batches(0, rank, workers))
        assert len(batches) == plan.updates
        for batch in batches:
            rows = batch["features"][:, 0].astype(int)
            assert rows.tolist() == batch["labels/0"].tolist()
            assert batch["positions"].tolist() == [places[row] for row in rows]
            assert (np.diff(rows)[batch["positions"][1:] > 0] == 1).all()
            seen += rows.tolist()
    assert set(seen) == set(range(len(places)))
    assert len(seen) == len(places) or window > 1 or workers > 1


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_the_global_batch_is_the_same_size_on_any_number_of_workers(tmp_path, workers):
    plan = job_in(tmp_path, adapter="paper").plan
    first = [next(plan.batches(0, rank, workers)) for rank in range(workers)]
    assert sum(len(batch["features"]) for batch in first) == 64


def test_the_next_node_stays_inside_its_video():
    nodes, background = [[3], [3, 9], [4], [7], [5], [5], [3]], 7
    tasks = [[] if found == [background] else [0] for found in nodes]
    table = pa.table({"segment": [0, 1, 2, 3, 0, 1, 2], "vnm": nodes, "vtm_wikihow": tasks})
    assert dict(zip(*next_node(table), strict=True)) == {0: 4, 1: 4, 4: 3, 5: 3}


def test_true_labels_teach_the_steps_and_shuffled_ones_do_not(tmp_path):
    def named_right(adapter):
        unseen = [video_of(number) for number in range(100, 124)]
        right = [adapter.likeliest_steps(torch.tensor(rows)).numpy() == steps for steps, rows in unseen]
        return np.concatenate(right).mean()

    videos, random = [video_of(number) for number in range(48)], np.random.default_rng(0)
    shuffled = [(random.integers(0, 20, len(steps)), rows) for steps, rows in videos]
    job = job_in(tmp_path / "true", videos, epochs=12)
    assert named_right(Adapter.load(job.start)) < 0.2
    assert named_right(trained(job).model.adapter) > 0.7
    assert named_right(trained(job_in(tmp_path / "shuffled", shuffled, epochs=12)).model.adapter) < 0.2


@pytest.mark.parametrize("settings", [{}, {"adapter": "paper", "keep": "best"}])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, settings):
    def probe(adapter):
        return {RATING: float(adapter.encode(LOOKS).sum()), RATING_ERROR: 0}

    job, saved = job_in(tmp_path, **settings), {}
    whole = Trainer(job, CPU, probe)
    adapter = whole.run(job.plan.batches(), lambda metrics, data: saved.update({metrics["update"]: data}))
    assert not same_weights(adapter, Adapter.load(job.start))
    for update in (10, 20):
        resumed = Trainer(job, CPU, probe, saved[update])
        assert same_weights(resumed.run(job.plan.batches(update)), adapter)
        assert losses(resumed) == losses(whole)


def test_a_cut_checkpoint_is_passed_over(tmp_path):
    for update in (20, 100):
        storage.write_arrays(f"{tmp_path}/run/{checkpoint_name(update)}", {"weights": np.ones(9)})
    assert latest_whole(str(tmp_path)).update == 100
    last = tmp_path / "run" / checkpoint_name(100)
    last.write_bytes(last.read_bytes()[:-1])
    assert latest_whole(str(tmp_path)).update == 20


@pytest.mark.parametrize(
    ("settings", "kept_epoch"), [({}, 4), ({"keep": "best"}, 2), ({"start_competes": True}, 0)]
)
def test_which_weights_are_kept(tmp_path, settings, kept_epoch):
    job, weights = job_in(tmp_path, **settings), []
    ratings = iter([50, 10, 50.5, 20, 30][not job.settings.start_competes :])

    def probe(adapter):
        weights.append(copy.deepcopy(adapter))
        return {RATING: next(ratings), RATING_ERROR: 1}

    trainer = trained(job, probe=probe)
    assert trainer.record.kept_update == job.plan.updates * kept_epoch // 4
    assert not weights or same_weights(trainer.model.adapter, weights[kept_epoch - 5])


@pytest.mark.parametrize("numpy_from", [0, 10**9])
def test_the_papers_loss_follows_plain_pytorch_with_dense_targets(tmp_path, monkeypatch, numpy_from):
    monkeypatch.setattr(numpy_linear, "LARGE_WEIGHTS", numpy_from)
    job = job_in(tmp_path, **PAPER["pretrain"] | {"epochs": 3, "batch_size": 64, "learning_rate": 0.01})
    trainer = Trainer(job, CPU)
    plain = PlainPretraining(copy.deepcopy(trainer.model), 0.01)
    for batch in job.plan.batches():
        assert float(trainer.step(batch).sum()) == pytest.approx(plain.step(on_device(batch, CPU)), rel=1e-4)


@pytest.mark.parametrize("adapter", ["beliefs", "residual", "context", "own_parts:LessTheMean"])
@pytest.mark.parametrize("target", [*TARGETS, Target("own_parts:PREVIOUS", 20, 1.0)], ids=lambda t: t.column)
def test_any_objective_trains_any_adapter(tmp_path, adapter, target):
    """The release's fault 8."""
    job = job_in(tmp_path, targets=[target], adapter=adapter, epochs=3)
    trainer = trained(job)
    assert losses(trainer)[-1] < losses(trainer)[0]
    assert not same_weights(trainer.model.adapter, Adapter.load(job.start))


def test_an_update_costs_the_same_for_any_number_of_steps(tmp_path):
    def cost(articles):
        job = job_in(tmp_path / str(articles), knowledge=random_knowledge([5] * articles, WIDTH))
        trainer = Trainer(job, CPU)
        with FlopCounterMode(display=False) as counter:
            trainer.step(next(job.plan.batches()))
        return counter.get_total_flops(), sum(weights.numel() for weights in trainer.model.parameters())

    (products, weights), (more_products, more_weights) = cost(4_000), cost(20_000)
    assert more_products < 1.05 * products
    assert more_weights < 2 * weights


def test_updates_grow_with_the_corpus_and_every_segment_is_read():
    sizes = [4_000, 50_000, 3_700_000, 51_000_000, 10**9]
    epochs = [epochs_for(Pretrain(), size) for size in sizes]
    assert epochs == sorted(epochs, reverse=True)
    assert min(epochs) == 1
    assert (np.diff(np.multiply(epochs, sizes)) > 0).all()


def test_a_diverging_loss_names_its_cure(tmp_path):
    with pytest.raises(UserError, match=r"Lower pretrain\.learning_rate"):
        trained(job_in(tmp_path, adapter="paper", learning_rate=1e30))


def test_start_from_goes_on_from_a_trained_adapter(project, in_place):
    def pipeline(*overrides):
        return Pipeline(load_config(project, ["pretrain.epochs=8", "pretrain.batch_size=128", *overrides]))

    first = pipeline().model.build()
    further = pipeline(f"pretrain.start_from={first / 'adapter'}")
    history = further.model.build().manifest.history
    assert history[0]["loss/total"] < 0.8 * first.manifest.history[0]["loss/total"]
    assert same_weights(Adapter.load(further.untrained / "adapter"), Adapter.load(first / "adapter"))
    untouched = pipeline("pretrain.epochs=0")
    assert same_weights(
        *(Adapter.load(stage.build() / "adapter") for stage in (untouched.model, untouched.untrained))
    )


@pytest.mark.parametrize("adapter", ["beliefs", "paper", "residual"])
def test_padding_with_zeros_changes_no_loss_and_no_gradient(tmp_path, adapter):
    """Which is what lets a GPU replay one graph for batches of any size."""
    job = job_in(tmp_path, adapter=adapter, targets=ALL_KINDS)
    trainer = Trainer(job, CPU)
    trainer.model.eval().heads.bf16 = False  # no dropout, and little rounding

    def with_zeros(array):
        return np.concatenate([array, np.zeros((1 + len(array) % 23, *array.shape[1:]), array.dtype)])

    def outcome(arrays):
        found = trainer._find_gradients(on_device(arrays, CPU))
        return [found, *(each.grad for each in trainer.model.parameters())]

    for arrays in itertools.islice(job.plan.batches(), 6):
        trainer.step(arrays)
        padded = {name: with_zeros(array) for name, array in arrays.items()}
        torch.testing.assert_close(outcome(padded), outcome(arrays), atol=1e-5, rtol=1e-3)


class HostReads(TorchDispatchMode):
    """Notes the operations that would make a GPU wait for the host, or the host for it."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        reads_values = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if operation is torch.ops.aten.index.Tensor:
            reads_values = any(index.dtype == torch.bool for index in arguments[1] if index is not None)
        if reads_values or operation is torch.ops.aten.lift_fresh.default:
            self.found.append(operation)
        return operation(*arguments, **(options or {}))


@pytest.mark.parametrize("adapter", ["beliefs", "paper", "residual", "context"])
def test_a_replayable_step_reads_no_value_on_the_host(tmp_path, adapter):
    job = job_in(tmp_path, adapter=adapter, targets=ALL_KINDS)
    trainer, tensors = Trainer(job, CPU), on_device(next(job.plan.batches()), CPU)
    with HostReads() as reads:
        trainer._find_gradients(tensors)
    assert trainer.model.adapter.replayable == (not reads.found), reads.found


@needs_gpu
@pytest.mark.parametrize("adapter", ["beliefs", "paper", "residual"])
def test_a_replayed_step_has_the_loss_of_a_plain_one(tmp_path, adapter):
    job = job_in(tmp_path, adapter=adapter, targets=ALL_KINDS, learning_rate=1e-3)
    replayed, plain = Trainer(job, torch.device("cuda")), Trainer(job, torch.device("cuda"))
    plain.captured = None
    for trainer in (replayed, plain):
        trainer.model.eval()  # padding would move dropout's random numbers
    for arrays in job.plan.batches():
        torch.testing.assert_close(replayed.step(arrays), plain.step(arrays), rtol=5e-3, atol=1e-3)
    assert replayed.captured.room


@needs_gpu
@pytest.mark.parametrize("adapter", ["beliefs", "paper", "context"])
def test_a_gpu_follows_the_cpu_loss(tmp_path, adapter):
    job = job_in(tmp_path, adapter=adapter, epochs=12)
    on_gpu, on_cpu = (np.mean(losses(trained(job, torch.device(name)))[-3:]) for name in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.1)


@pytest.mark.slow
def test_compiling_keeps_the_loss(tmp_path):
    job = job_in(tmp_path, adapter="paper")
    compiled = dataclasses.replace(job, resources=Resources(checkpoint_seconds=0, compile=True))
    assert losses(trained(compiled)) == pytest.approx(losses(trained(job)), rel=1e-3)
