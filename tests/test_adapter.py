import argparse
import functools
import itertools
import os

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, random_knowledge
from torch.utils.flop_counter import FlopCounterMode

from ray_paprika.errors import UserError
from ray_paprika.pretraining.adapter import Adapter, adapter_class
from ray_paprika.pretraining.adapters import context
from ray_paprika.pretraining.adapters.memory import Memory
from ray_paprika.settings.schema import Pretrain

VIDEOS = list(np.random.default_rng(0).standard_normal((4, 30, 16), np.float32))
SIZES = (5, 1, 9, 20, *[3] * 12)  # more articles than the shortlist holds
KINDS = ["beliefs", "paper", "residual", "context", "own_parts:LessTheMean"]


def fitted(kind, scale=1, sizes=SIZES):
    torch.manual_seed(0)
    settings, videos = Pretrain(adapter=kind, hidden=24, bottleneck=4), [video * scale for video in VIDEOS]
    return adapter_class(kind).create(settings, random_knowledge(sizes), videos).eval()


@functools.cache
def scrambled(kind):
    adapter = fitted(kind)
    for parameter in adapter.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return adapter


@given(st.sampled_from(["beliefs", "context"]), st.integers(1, 29), st.integers(0, 1000))
def test_nothing_later_than_a_segment_changes_its_encoding(kind, cut, seed):
    adapter, video = scrambled(kind), VIDEOS[0]
    other_future = 9 * np.random.default_rng(seed).standard_normal((30 - cut, 16))
    found = adapter.encode(np.concatenate([video[:cut], other_future]))
    np.testing.assert_allclose(found[:cut], adapter.encode(video)[:cut], atol=1e-4)


@pytest.mark.parametrize("kind", ["beliefs", "context"])
def test_earlier_segments_do_change_it(kind):
    assert not np.allclose(
        fitted(kind).encode(VIDEOS[0])[-1], fitted(kind).encode(VIDEOS[0][-1:])[0], atol=0.1
    )


@given(st.sampled_from(KINDS), st.sets(st.integers(1, 599), max_size=6))
def test_a_stream_gives_the_values_of_the_whole_video(kind, cuts):
    adapter, video = scrambled(kind), np.concatenate(5 * VIDEOS)
    stream = adapter.stream()
    chunks = [stream.encode(chunk) for chunk in np.split(video, sorted(cuts))]
    np.testing.assert_allclose(np.concatenate(chunks), adapter(torch.tensor(video)).detach(), atol=2e-3)


def test_a_streams_state_does_not_grow():
    stream, sizes = scrambled("beliefs").stream(), set()
    for video in VIDEOS:
        stream.encode(video)
        sizes.add(sum(value.untyped_storage().nbytes() for value in stream.state.values()))
    assert len(sizes) == 1


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4))
def test_memory_and_its_gradient_follow_a_plain_loop(lengths):
    positions = torch.cat([torch.arange(length) for length in lengths])
    torch.manual_seed(0)
    values, kept = (torch.rand(len(positions), 3, requires_grad=True) for _ in range(2))
    rows = [torch.zeros(3)]
    for position, value, share in zip(positions, values, kept, strict=True):
        rows.append(share * rows[-1] * bool(position) + (1 - share) * value)
    results = torch.stack(rows[1:]), Memory(positions, int(positions.max()) + 1).fading("name", values, kept)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(one.square().sum(), [values, kept]) for one in results))


def test_encoding_scores_only_the_likeliest_articles_steps():
    def products(sizes):
        adapter = fitted("beliefs", sizes=sizes)
        with FlopCounterMode(display=False) as counter:
            adapter.encode(VIDEOS[0][:1])
        return counter.get_total_flops()

    # Beyond the shortlist, an article costs as much as one step.
    assert products([50] * 2000) < 1.5 * products([50] * 25)


def test_only_a_small_corpus_gets_the_summary():
    large = adapter_class("beliefs").create(Pretrain(hidden=24), random_knowledge(SIZES), 64 * VIDEOS)
    assert (large.design.summary_weight, fitted("beliefs").design.summary_weight) == (0, 1)
    assert large.encode(VIDEOS[0]).std() < fitted("beliefs").encode(VIDEOS[0]).std()


@pytest.mark.parametrize("kind", ["beliefs", "context"])
def test_the_features_scale_does_not_matter(kind):
    scaled = fitted(kind, scale=100).encode(100 * VIDEOS[0])
    np.testing.assert_allclose(scaled, fitted(kind).encode(VIDEOS[0]), atol=2e-3)


def test_the_context_does_not_depend_on_its_block_size(monkeypatch):
    usual = fitted("context").encode(VIDEOS[0])
    monkeypatch.setattr(context, "BLOCK_STEPS", 6)
    np.testing.assert_allclose(fitted("context").encode(VIDEOS[0]), usual, atol=1e-3)


def test_the_residual_adapter_starts_as_the_identity():
    assert (fitted("residual").encode(VIDEOS[0]) == VIDEOS[0]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_saved_adapters_load_whole(tmp_path, kind):
    adapter = scrambled(kind)
    adapter.save(str(tmp_path))
    np.save(tmp_path / "video.npy", VIDEOS[0])
    assert (Adapter.load(tmp_path).encode(tmp_path / "video.npy") == adapter.encode(VIDEOS[0])).all()
    with pytest.raises(UserError, match="width 3, but 16"):
        adapter.encode(np.ones((2, 3)))
    (tmp_path / "adapter.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="does not hold an adapter"):
        Adapter.load(tmp_path)


@pytest.mark.parametrize("kind", ["paper", "residual", "context"])
def test_adapters_of_format_1_give_the_same_output(kind):
    folder = ROOT / "tests/format1/adapters"
    stored = safetensors.numpy.load_file(folder / "encoded.safetensors")
    np.testing.assert_allclose(Adapter.load(folder / kind).encode(stored["video"]), stored[kind], atol=1e-4)


@pytest.mark.parametrize(("sizes", "segments"), list(itertools.product([(4,), SIZES], [1, 300])))
def test_the_exported_graph_is_the_adapter(sizes, segments):
    adapter, video = fitted("beliefs", sizes=sizes), np.concatenate(5 * VIDEOS)[:segments]
    exported = _exported(sizes)
    np.testing.assert_allclose(exported(torch.tensor(video)).detach(), adapter.encode(video), atol=2e-3)


@functools.cache
def _exported(sizes):
    any_length = [{0: torch.export.Dim.AUTO}]
    return torch.export.export(
        fitted("beliefs", sizes=sizes), (torch.ones(5, 16),), dynamic_shapes=any_length
    ).module()


def test_what_was_learnt_follows_its_steps_to_other_articles():
    adapter = scrambled("beliefs")
    same = adapter.for_articles(random_knowledge(SIZES), VIDEOS).eval()
    assert (same.encode(VIDEOS[0]) == adapter.encode(VIDEOS[0])).all()
    fewer = adapter.for_articles(random_knowledge([5, 2]), VIDEOS)
    assert torch.equal(fewer.steps.step_table[:6], adapter.steps.step_table[:6])
    assert not fewer.steps.step_table[6].any()
    assert fewer.encode(VIDEOS[0]).shape == VIDEOS[0].shape


@pytest.mark.parametrize("kind", ["belief", "os:getcwd", "no_such_module:Adapter"])
def test_a_wrong_kind_is_an_error(kind):
    with pytest.raises(UserError, match=kind):
        adapter_class(kind)


@pytest.mark.parametrize("prefix", ["", "module."])
def test_the_authors_checkpoints_load(tmp_path, prefix):
    theirs = fitted("paper")
    state = {prefix + key: value for key, value in theirs.state_dict().items()}
    state[f"{prefix}answer_head_VNM.0.weight"] = torch.ones(2, 16)
    torch.save({"state_dict": state, "args": argparse.Namespace(lr=1), "epoch": 3}, tmp_path / "a.pth")
    assert (Adapter.load(tmp_path / "a.pth").encode(VIDEOS[0]) == theirs.encode(VIDEOS[0])).all()


def test_wrong_keys_and_code_in_a_checkpoint_are_errors(tmp_path):
    """The release's fault 7: it goes on with a random adapter."""
    torch.save({"state_dict": {"encoder.0.weight": torch.ones(2, 2)}}, tmp_path / "a.pth")
    with pytest.raises(UserError, match=r"encoder\.0\.weight"):
        Adapter.load(tmp_path / "a.pth")
    torch.save({"state_dict": {}, "hook": os.getcwd}, tmp_path / "b.pth")
    with pytest.raises(UserError, match="not loaded"):
        Adapter.load(tmp_path / "b.pth")
