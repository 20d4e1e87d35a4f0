import os

import pytest
import torch
from hypothesis import settings

from ray_paprika.runtime import session
from ray_paprika.settings.load import load_config
from ray_paprika.simulation.corpus import demo_articles, simulate
from ray_paprika.tracking.client import CLIENT_SETTINGS

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the models are tiny, and a second thread would wait for a busy core

# Tests talk to the servers that they start, never to the user's or to a cloud.
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
os.environ.update(CLIENT_SETTINGS, AWS_EC2_METADATA_DISABLED="true")
# Lets Ray's workers import the tests' plug-ins.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.getenv("PYTHONPATH")]))


@pytest.fixture(scope="session")
def ray_session(tmp_path_factory):
    """One private Ray for all tests that run stages in this process."""
    output = tmp_path_factory.mktemp("ray")
    ray = session.connect(load_config(None, {"output": output, "resources.cpus": 2}))
    yield ray
    ray.shutdown()


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """The config of a simulated corpus with a benchmark. Tests share its output, so stages are built once."""
    config = simulate(tmp_path_factory.mktemp("simulated"), demo_articles(), videos=60, width=32, noise=1)
    quick = "output: out\npretrain: {epochs: 3, batch_size: 64}\nevaluate: {epochs: 8, step_hidden: 64}\n"
    config.write_text(config.read_text() + quick)
    return config


@pytest.fixture
def in_place():
    """Stages do their work in this process, as in a sweep's trial. For tests whose subject is not Ray."""
    with session.in_place():
        yield


@pytest.fixture
def project(tmp_path):
    """The config of a small simulated project of several shards, for a test to change."""
    config = simulate(tmp_path / "project", demo_articles(), videos=36, width=32, noise=1)
    config.write_text(config.read_text().replace("corpus:", "output: out\ncorpus:\n  shard_segments: 150"))
    return config


@pytest.fixture
def s3(monkeypatch):
    from servers import s3_server  # importing moto takes a second

    with s3_server(monkeypatch) as server:
        yield server
