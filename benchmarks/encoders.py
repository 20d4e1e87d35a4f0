"""How well encoders name a real video's steps: `python -m benchmarks.encoders VIDEO TABLE YOUCOOK2 OUTPUT`.

TABLE holds the video's steps, and YOUCOOK2 lends wrong ones. Vectors are kept in OUTPUT and reused.
"""

import csv
import random
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from ray_paprika.encoders.encoding import encode_file
from ray_paprika.encoders.video_encoders import load_encoder
from ray_paprika.planning.youcook2 import ANNOTATIONS
from ray_paprika.readers.features import find_files, write_video
from ray_paprika.readers.naming import VIDEO_SUFFIXES
from ray_paprika.store import storage

ENCODERS = ("microsoft/xclip-base-patch32", "google/siglip2-base-patch16-224")
SEGMENT_SECONDS = (9.6, 3.0)
WRONG_STEPS = 100


def wrong_steps(youcook2: str, steps: list[str]) -> list[str]:
    videos = storage.read_json(f"{youcook2}/{ANNOTATIONS}")["database"].values()
    sentences = {step["sentence"] for video in videos for step in video["annotations"]}
    return random.Random(0).sample(sorted(sentences - set(steps)), WRONG_STEPS)


def encode(name: str, video: str, texts: list[str], folder: Path) -> None:
    encoder = load_encoder(name)
    [file] = find_files(video, VIDEO_SUFFIXES)
    for seconds in SEGMENT_SECONDS:
        write_video(str(folder / f"{seconds:g}s.npz"), encode_file(encoder, name, file, seconds, 4))
    np.save(folder / "texts.npy", encoder.encode_text(texts))


def score(features: Path, texts: np.ndarray, spans: np.ndarray) -> str:
    """A step and a segment belong together if they share a second or more."""
    stored = np.load(features)
    times, scores = stored["times"], stored["features"] @ texts.T
    shared_seconds = np.minimum(times[:, 1:], spans[:, 1]) - np.maximum(times[:, :1], spans[:, 0])
    truth = np.zeros(scores.shape, bool)
    truth[:, : len(spans)] = shared_seconds >= 1
    shows_a_step = np.flatnonzero(truth.any(1))
    own = scores[:, : len(spans)]
    among_own = truth[shows_a_step, own[shows_a_step].argmax(1)].sum()
    among_all = truth[shows_a_step, scores[shows_a_step].argmax(1)].sum()
    found = truth[own.argmax(0), np.arange(len(spans))].sum()
    return (
        f"of {len(shows_a_step)} segments, {among_own} right among its own steps and {among_all} among all; "
        f"{found} of {len(spans)} steps found"
    )


def main(video: str, table: str, youcook2: str, output: str) -> None:
    rows = list(csv.DictReader(storage.read_text(table).splitlines()))
    steps = [row["step"] for row in rows]
    spans = np.array([[float(row["start"]), float(row["end"])] for row in rows])
    for name in ENCODERS:
        folder = Path(output) / name.partition("/")[2]
        if not (folder / "texts.npy").exists():
            encode(name, video, steps + wrong_steps(youcook2, steps), folder)
        texts = np.load(folder / "texts.npy")
        for seconds in SEGMENT_SECONDS:
            report(name, f"{seconds:g} s", score(folder / f"{seconds:g}s.npz", texts, spans))


if __name__ == "__main__":
    main(*sys.argv[1:])
