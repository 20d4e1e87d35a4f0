"""Helpers for tests."""

import json
import re
import shlex
import socket
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.readers.annotations import read_benchmarks

ROOT = Path(__file__).parent.parent
PAPRIKA = [sys.executable, "-m", "ray_paprika"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}, which is not part of the repository")
    return path


def paprika(*arguments, **options):
    return subprocess.run([*PAPRIKA, *map(str, arguments)], capture_output=True, text=True, **options)


def paprika_json(*arguments, **options):
    done = paprika(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [
        shlex.split(found[1], comments=True)
        for line in lines
        if (found := re.search(r"\bpaprika (.*)", line))
    ]


def read_annotations(settings):
    return read_benchmarks({"": settings})[""]


def label_rows(result):
    return sorted(pq.read_table(result["labels"]).to_pylist(), key=lambda r: (r["video_id"], r["segment"]))


def stored_files(folder):
    """When each file below a folder was written, locks and drafts aside."""
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("[!.]*") if path.is_file()}


def logged_model(store, model, copy_to=None):
    """Loads it as the manual says, and leaves no default store behind for other tests."""
    import mlflow

    mlflow.set_tracking_uri(store)
    try:
        return mlflow.pytorch.load_model(model, copy_to)
    finally:
        mlflow.set_tracking_uri(None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=240, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return value


def random_knowledge(sizes, width=16, seed=0, node_of_step=None):
    """Articles with these numbers of steps."""
    article = np.repeat(np.arange(len(sizes)), sizes)
    vectors = np.random.default_rng(seed).standard_normal((len(article), width), np.float32)
    nodes = np.arange(len(article)) if node_of_step is None else np.array(node_of_step)
    headlines = [f"step {n}" for n in range(len(article))]
    return Knowledge(headlines, [f"task {a}" for a in article], article, nodes.astype(np.int32), vectors)


def write_clip(path, frames, rotation=0):
    """A video file from (seconds, RGB picture) pairs; the last one lasts a tenth of a second."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"bf": "0"})
        stream.codec_context.height, stream.codec_context.width = frames[0][1].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for moment, picture in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = round(moment * 10), Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def colour_clip(path, colours, seconds=2):
    """Each colour in turn, for so many seconds."""
    shown = [colour for colour in colours for _ in range(round(seconds * 10))]
    return write_clip(path, [(n / 10, np.full((48, 64, 3), c, np.uint8)) for n, c in enumerate(shown)])
