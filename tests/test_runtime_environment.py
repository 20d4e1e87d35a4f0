"""cluster/runtime-env.yaml on a cluster that has the oldest Ray and nothing else. It downloads torch."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from cluster_files import lower_bounds, package
from support import ROOT, blocks, colour_clip, free_port, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]


@contextlib.contextmanager
def bare_cluster(folder):
    """Yields the environment in which `ray job submit` reaches it."""
    uv, python = [sys.executable, "-m", "uv"], folder / "python"
    oldest_python = package()["python_requires"].removeprefix(">=")  # that Ray has no build for ours
    subprocess.run([*uv, "venv", "--seed", "--python", oldest_python, python], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--python", python, f"ray[default]=={lower_bounds()['ray']}"], check=True
    )
    port, log = free_port(), folder / "ray.log"
    options = (
        f"--num-cpus=2 --port={free_port()} --dashboard-port={port} --ray-client-server-port={free_port()}"
    )
    private = [sys.executable, "-m", "ray_paprika.runtime.private", "env", f"PYTHONPATH={ROOT}/tests"]
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, log.open("w") as output:
        environment = os.environ | {
            "PATH": f"{python}/bin{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
            "RAY_TMPDIR": scratch,
        }
        start = ["ray", "start", "--head", "--block", "--dashboard-agent-listen-port=0", *options.split()]
        head = psutil.Popen([*private, *start], env=environment, stdout=output, stderr=output)
        try:
            wait_for(lambda: "block forever" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            yield environment | {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{port}"}
        finally:
            members = [head, *head.children(recursive=True)]
            head.terminate()
            assert not psutil.wait_procs(members, timeout=60)[1]
    shutil.rmtree(python)


def colour_project(folder):
    (folder / "videos").mkdir()
    for number in range(12):
        colour_clip(folder / f"videos/{number}.mp4", (255 - number) * np.eye(3, dtype=np.uint8))
    (folder / "paint.md").write_text("1. Paint it red\n2. Paint it green\n3. Paint it blue")
    np.save(folder / "wording.npy", np.eye(3))
    (folder / "config.yaml").write_text(
        "output: out\n"
        "encoder: {name: 'colour_encoder:ColourEncoder'}\n"
        "knowledge: {articles: paint.md, dedup_embeddings: wording.npy}\n"
        "corpus: {video_folder: videos, segment_seconds: 1, shard_segments: 20}\n"
        "pretrain: {epochs: 2, workers: 2, batch_size: 16}\n"
    )
    return folder / "config.yaml"


def run_job(line, environment):
    """Its log. With a token, this Ray's `job submit` returns at once, and `job logs` fails."""

    def ray(*words):
        return subprocess.run(
            words, cwd=ROOT, env=environment, capture_output=True, text=True, check=True
        ).stdout

    job = re.search(r"raysubmit_\w+", ray(*shlex.split(line)))[0]
    while not re.search("succeeded|failed", status := ray("ray", "job", "status", job)):
        time.sleep(10)
    logs = Path(environment["RAY_TMPDIR"], "ray/session_latest/logs").glob(f"job-driver-{job}.log")
    log = "".join(file.read_text() for file in logs)
    assert "succeeded" in status, status + log
    return log


def test_the_manuals_job_learns_from_video_files(tmp_path):
    config = colour_project(tmp_path)
    [line] = (block for block in blocks(ROOT / "docs/clusters.md", "sh") if "--runtime-env" in block)
    versions = "python -c 'import openai, peft, ray; print(\"Ray is\", ray.__version__)'"
    with bare_cluster(tmp_path) as environment:
        run_job(line.replace("s3://my-bucket/config.yaml", str(config)), environment)
        assert list(tmp_path.glob("out/mlflow-artifacts/**/MLmodel"))
        log = run_job(re.sub("paprika run .*", versions, line), environment)
        assert f"Ray is {lower_bounds()['ray']}" in log
