import argparse
import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import random_knowledge

from ray_paprika.errors import UserError
from ray_paprika.pretraining import context
from ray_paprika.pretraining.adapter import Adapter

VIDEOS = list(np.random.default_rng(0).standard_normal((4, 30, 16), np.float32))


def fitted(kind="context", scale=1):
    return Adapter.fitted(kind, random_knowledge([5, 1, 9, 20]), [video * scale for video in VIDEOS])


@given(st.integers(1, 29), st.integers(0, 1000))
def test_nothing_later_than_a_segment_changes_its_encoding(cut, seed):
    adapter, video = fitted(), VIDEOS[0]
    torch.nn.init.normal_(adapter.adapter[2].weight)
    other_future = np.concatenate(
        [video[:cut], 9 * np.random.default_rng(seed).standard_normal((30 - cut, 16))]
    )
    assert (adapter.encode(other_future)[:cut] == adapter.encode(video)[:cut]).all()
    np.testing.assert_allclose(adapter.encode(video[:cut]), adapter.encode(video)[:cut], atol=1e-3)


def test_earlier_segments_do_change_it():
    assert not np.allclose(fitted().encode(VIDEOS[0])[-1], fitted().encode(VIDEOS[0][-1:])[0], atol=0.1)


def test_context_depends_neither_on_the_features_scale_nor_on_the_block_size(monkeypatch):
    usual = fitted().encode(VIDEOS[0])
    np.testing.assert_allclose(fitted(scale=100).encode(100 * VIDEOS[0]), usual, atol=1e-3)
    monkeypatch.setattr(context, "BLOCK_STEPS", 6)
    np.testing.assert_allclose(fitted().encode(VIDEOS[0]), usual, atol=1e-3)


def test_the_residual_adapter_starts_as_the_identity():
    assert (fitted("residual").encode(VIDEOS[0]) == VIDEOS[0]).all()


@pytest.mark.parametrize("kind", ["paper", "residual", "context"])
def test_saved_adapters_load_whole(tmp_path, kind):
    adapter = fitted(kind)
    adapter.save(str(tmp_path))
    assert (Adapter.load(tmp_path).encode(VIDEOS[0]) == adapter.encode(VIDEOS[0])).all()
    with pytest.raises(UserError, match="width 3, but 16"):
        adapter.encode(np.ones((2, 3)))


@pytest.mark.parametrize("prefix", ["", "module."])
def test_the_authors_checkpoints_load(tmp_path, prefix):
    theirs = Adapter("paper", 16, 4)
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
