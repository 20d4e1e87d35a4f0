"""cluster/slurm.sh on a real SLURM of two nodes, each with 2 CPUs and 2 make-believe GPUs."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from machine import machine
from support import ROOT, blocks, wait_for

from ray_paprika.simulation.corpus import demo_articles, simulate

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("slurmd"), reason="needs slurmd, slurmctld, slurm-client and munge"),
]

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny
MessageTimeout=60
GresTypes=gpu
NodeName=n[1-2] NodeHostname={host} NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=2 RealMemory=16384 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
"""
GRES_CONF = """
Name=gpu File=/dev/zero
Name=gpu File=/dev/full
"""
# Prints what Ray has, and whether the same address lets in a client with another token.
LOOK = """
import json, os, subprocess, psutil, ray
ray.init()
gpu = ray.remote(num_gpus=1)(lambda: os.environ["CUDA_VISIBLE_DEVICES"])
tokens = {}, {"RAY_AUTH_TOKEN": "other"}
sockets = [each for each in psutil.net_connections("tcp") if each.status == "LISTEN" and each.pid]
not_slurms = [each for each in sockets if not psutil.Process(each.pid).name().startswith(("srun", "slurm"))]
check = ["ray", "health-check", "--address", os.environ["RAY_ADDRESS"]]
print("=>", json.dumps({
    "nodes": [node["Resources"] for node in ray.nodes()],
    "card": ray.get(gpu.remote()) if "GPU" in ray.cluster_resources() else None,
    "lets_in": [subprocess.run(check, env=os.environ | token).returncode == 0 for token in tokens],
    "listens_on": [each.laddr.ip for each in not_slurms],
    "folder": os.environ["RAY_TMPDIR"],
}))
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(
        SLURM_CONF.format(folder=folder, host=os.uname().nodename.split(".")[0])
    )
    (folder / "gres.conf").write_text(GRES_CONF)
    (folder / "munge.key").write_bytes(os.urandom(64))
    (folder / "munge.key").chmod(0o600)
    (folder / "cluster").symlink_to(ROOT / "cluster")
    (scratch := folder / ("long-scratch-" * 10)).mkdir()
    with machine(folder) as host:
        host.environment["SLURM_CONF"] = str(folder / "slurm.conf")
        files = " ".join(f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        host.serve(f"munged --foreground --force --socket={folder}/munge.socket {files}", "work thread")
        host.serve("slurmctld -D", "Running as primary")
        for node in ("n1", "n2"):
            host.serve(f"mkdir spool-{node} && slurmd -D -N {node}", "slurmd started on")
        host.environment["TMPDIR"] = str(scratch)
        yield host


def submit(slurm, line):
    """The id of the job."""
    return re.search(r"batch job (\d+)", slurm.run(line))[1]


def finish(slurm, job):
    """The job's exit status and its output."""
    waiting = f'while [ -n "$(squeue --noheader --job={job})" ]; do sleep 1; done'
    status = re.search(r"ExitCode=(\d+)", slurm.run(f"{waiting}; scontrol show job {job}"))[1]
    return int(status), (slurm.folder / f"slurm-{job}.out").read_text()


def look(slurm, options):
    status, printed = finish(
        slurm, submit(slurm, f"sbatch {options} cluster/slurm.sh python -c {shlex.quote(LOOK)}")
    )
    assert status == 0, printed
    return json.loads(re.search(r"^=> (.*)", printed, re.M)[1])


def rays(slurm):
    return [line for line in slurm.processes() if "/raylet " in line]


def test_two_nodes_get_their_share_and_a_token(slurm):
    seen = look(slurm, "--nodes=2 --cpus-per-task=1 --gpus-per-node=1 --mem=2000M")
    assert [(node["CPU"], node["GPU"]) for node in seen["nodes"]] == [(1, 1), (1, 1)]
    assert [round(node["object_store_memory"] / 2**20) for node in seen["nodes"]] == [600, 600]
    assert seen["lets_in"] == [True, False]
    assert not Path(seen["folder"]).exists()
    assert not rays(slurm)


def test_one_node_stays_on_loopback_and_leaves_another_job_alone(slurm):
    options = "--nodelist=n1 --cpus-per-task=1 --gres=gpu:1 --mem-per-cpu=4000M"
    other = submit(slurm, f"sbatch {options} cluster/slurm.sh bash -c 'touch started; sleep 900'")
    wait_for((slurm.folder / "started").exists)
    before = rays(slurm)

    seen = look(slurm, options)
    assert [(node["CPU"], node["GPU"]) for node in seen["nodes"]] == [(1, 1)]
    assert round(seen["nodes"][0]["object_store_memory"] / 2**20) == 1200
    assert seen["card"] == "1"  # the other job has card 0
    assert set(seen["listens_on"]) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert len(before) == 1
    assert rays(slurm) == before

    slurm.run(f"scancel {other}")
    remove_logs(finish(slurm, other)[1])
    wait_for(lambda: not rays(slurm))


def remove_logs(printed):
    shutil.rmtree(re.search(r"logs stay in (\S+)", printed)[1])


def test_a_failed_command_fails_the_job(slurm):
    status, printed = finish(
        slurm, submit(slurm, "sbatch --cpus-per-task=1 cluster/slurm.sh bash -c 'exit 7'")
    )
    assert status == 7
    assert not rays(slurm)
    remove_logs(printed)


def test_the_manuals_job_trains_on_two_nodes(slurm):
    config = simulate(slurm.folder / "my data", demo_articles(), videos=30, width=32)
    [line] = (block for block in blocks(ROOT / "docs/clusters.md", "sh") if block.startswith("sbatch"))
    line = re.sub(
        r"--cpus-per-task=\d+ --gpus-per-node=\d+ --mem=\w+", "--cpus-per-task=1 --mem=8G", line.strip()
    )
    line = line.replace("config.yaml", shlex.quote(str(config)))
    status, printed = finish(slurm, submit(slurm, f"{line} pretrain.epochs=2 evaluate.heads=mlp"))
    assert status == 0, printed
    assert "step_forecasting" in printed
    assert not rays(slurm)
