"""The adapter as an MLflow model, on machines with and without a GPU. Needs no store."""

import mlflow
import numpy as np
import pytest
import torch
from support import random_knowledge
from torch.export.passes import move_to_device_pass

from ray_paprika.pretraining.adapter import adapter_class
from ray_paprika.settings.schema import Pretrain
from ray_paprika.tracking.model import save_model

VIDEOS = list(np.random.default_rng(0).standard_normal((4, 30, 16), np.float32))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder of the default adapter's model, and what it should give for the first video."""
    torch.manual_seed(0)
    settings, folder = Pretrain(hidden=24), tmp_path_factory.mktemp("logged") / "model"
    adapter = adapter_class(settings.adapter).create(settings, random_knowledge([5, 9]), VIDEOS).eval()
    save_model(str(folder), mlflow.models.Model(), adapter)
    return folder, adapter.encode(VIDEOS[0])


def test_it_loads_as_a_pyfunc_where_there_is_a_gpu(saved, monkeypatch):
    folder, expected = saved
    with monkeypatch.context() as patch:
        if not torch.cuda.is_available():
            patch.setattr(torch.cuda, "is_available", lambda: True)  # all that MLflow asks
        model = mlflow.pyfunc.load_model(str(folder))
    np.testing.assert_allclose(model.predict(VIDEOS[0]), expected, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_its_graph_runs_on_the_gpu(saved):
    folder, expected = saved
    graph = move_to_device_pass(torch.export.load(folder / "data/model.pt2"), "cuda").module()
    encoded = graph(torch.from_numpy(VIDEOS[0]).cuda())
    assert encoded.is_cuda
    np.testing.assert_allclose(encoded.detach().cpu(), expected, atol=1e-2)
