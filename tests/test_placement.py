"""Which work goes to GPUs, and how they are shared."""

import json
import math
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from picture_encoder import write_video
from processes import on_loopback_alone
from support import PAPRIKA, ROOT

from ray_paprika.errors import UserError
from ray_paprika.pipeline.match import matching_load
from ray_paprika.runtime import capacity, cards
from ray_paprika.runtime.capacity import HEAVY, Load, Slots
from ray_paprika.settings.load import load_config
from ray_paprika.simulation.corpus import SEGMENT_SECONDS, demo_articles, simulate

PAPER_STEPS = np.broadcast_to(0, (10_588, 512))
SMALL_FITS = Load(1e4, 3, per_card=8)


def slots_on(nodes, choose, *arguments, settings=(), **options):
    """`nodes` are pairs of CPUs and GPUs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(capacity, "_nodes", lambda config: nodes)
        patch.setattr(capacity, "_most_seen", {})
        patch.setattr(cards, "are_usable", lambda config: True)
        return choose(load_config(None, list(settings)), *arguments, **options)


def test_one_gpu_is_shared_and_leaves_no_work_with_one_process():
    machine, load = [(32, 1)], matching_load(51_000_000, PAPER_STEPS)
    assert slots_on(machine, capacity.actor_slots, 800, load) == Slots(8, 1, 0.125)
    assert slots_on(machine, capacity.actor_slots, 800, HEAVY, settings=["resources.actors=4"]) == Slots(
        4, 1, 0.25
    )
    assert slots_on(machine, capacity.task_slots, 6, SMALL_FITS, settings=["resources.per_gpu=5"]).count == 5
    assert slots_on(machine, capacity.worker_slots, 4) == Slots(1, 1, 1)


def test_auto_leaves_the_card_alone_where_the_cores_are_faster():
    assert not slots_on([(16, 1)], capacity.actor_slots, 4, matching_load(50_000, PAPER_STEPS)).gpus
    assert not slots_on([(16, 1)], capacity.actor_slots, 800, matching_load(10**7, PAPER_STEPS[:100])).gpus
    assert not slots_on([(4, 1), (64, 0)], capacity.task_slots, 200, SMALL_FITS).gpus
    assert not slots_on([(16, 1)], capacity.worker_slots, 1, load=Load(3, 15)).gpus
    assert slots_on(
        [(16, 1)], capacity.worker_slots, 1, load=Load(3, 15), settings=["resources.train_device=cuda"]
    ).gpus


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 4)), min_size=1, max_size=3),
    st.integers(1, 60),
    st.integers(1, 8),
)
def test_what_is_asked_of_the_cards_fits_on_them(nodes, jobs, per_card):
    assume(any(cpus and gpus for cpus, gpus in nodes))
    slots = slots_on(nodes, capacity.task_slots, jobs, Load(per_card=per_card))
    on_one_card = math.floor(1 / slots.gpus)
    assert 1 <= slots.count <= min(jobs, sum(min(cpus, gpus * on_one_card) for cpus, gpus in nodes))
    assert on_one_card <= per_card


def test_more_actors_than_cores_beside_a_gpu_are_refused():
    with pytest.raises(UserError, match="needs 9 cores beside a GPU, but the cluster has 4"):
        slots_on([(4, 1), (64, 0)], capacity.actor_slots, 50, HEAVY, settings=["resources.actors=9"])


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="PyTorch can use this GPU")
def test_a_gpu_that_pytorch_cannot_use_is_passed_over_or_named(project):
    code = (
        "import ray, sys, ray_paprika\n"
        "from ray_paprika.runtime import capacity\n"
        "ray.init('local', num_cpus=2, num_gpus=1, include_dashboard=False)\n"
        "capacity.CUDA_START_SECONDS = 0\n"
        "ray_paprika.pretrain(sys.argv[1], 'pretrain.epochs=1')\n"
        "ray_paprika.label(sys.argv[1], 'labels.nodes=2', 'resources.actor_device=cuda')\n"
    )
    command = on_loopback_alone(sys.executable, "-c", code, project)
    done = subprocess.run(command, capture_output=True, text=True)
    assert list(project.parent.glob("out/pretrain/*/adapter/adapter.safetensors")), done.stderr
    assert "working on CPUs alone" in done.stderr
    assert "UserError: Ray counts a GPU, but PyTorch" in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_a_job_goes_from_videos_to_a_registered_model_with_each_stage_in_its_place(tmp_path):
    config = simulate(tmp_path, demo_articles(), videos=180, noise=2.5, unwritten=1)
    (tmp_path / "videos").mkdir()
    for path in (tmp_path / "features").iterdir():
        write_video(tmp_path / f"videos/{path.stem}.mp4", np.load(path), SEGMENT_SECONDS)
    settings = config.read_text().replace("features: features", "video_folder: videos\n  shard_segments: 500")
    config.write_text(f"output: out\nencoder: {{name: 'picture_encoder:Encoder'}}\n{settings}")
    (tmp_path / "pair.yaml").write_text("settings: {evaluate.heads: [mlp]}\ngrid: {pretrain.epochs: [1, 40]}")
    devices = (
        "resources.actor_device=cuda",
        "resources.train_device=cuda",
    )  # such small work would stay on CPUs

    def submit(*command):
        program = sys.executable, ROOT / "tests/gpu_job.py", tmp_path / "notes", *command
        done = subprocess.run(on_loopback_alone(*program), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.split()[-1]

    paprika, arguments = " ".join(PAPRIKA), " ".join(devices)
    pretrain = f"{paprika} pretrain {config} pretrain.epochs=1 {arguments}"
    gpu_node = submit("sh", "-c", f"{pretrain} && {paprika} sweep {config} {tmp_path}/pair.yaml {arguments}")
    notes = [json.loads(line) for line in (tmp_path / "notes").read_text().splitlines()]

    def of(pattern):
        found = [note for note in notes if Path(note["what"]).match(pattern)]
        assert found, pattern
        return found

    def processes(pattern):
        return {note["process"] for note in of(pattern)}

    on_gpus = "encoder", "pool/match/*/*", "pretrain/*/adapter/*", "evaluate/*/tallies.json"
    for pattern in on_gpus:
        assert {(note["node"], note["gpu"]) for note in of(pattern)} == {(gpu_node, True)}, pattern
    for pattern in ("extracted/*/*.npz", "pool/features/*/*", "labels/*/shards/*"):
        assert not any(note["gpu"] or note["node"] == "driver" for note in of(pattern)), pattern
    assert len({note["node"] for note in of("extracted/*/*.npz")}) == 2  # both nodes decode
    assert len(processes("pool/match/*/*")) <= 3 < len(of("pool/match/*/*"))
    assert len(processes("evaluate/*/tallies.json")) < len(of("evaluate/*/tallies.json")) / 2
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/out/mlflow.db")
    [version] = client.search_model_versions("name = 'paprika-pair'")
    assert version.status == "READY"
