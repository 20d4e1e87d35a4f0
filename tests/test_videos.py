"""Decoding real video files, and extraction on real Ray."""

import os
import wave
from pathlib import Path

import numpy as np
import pytest
from support import colour_clip, shared, write_clip

import ray_paprika
from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers.video import read_clips

RED, GREEN, BLUE = 255 * np.eye(3, dtype=np.uint8)


def clips(path, seconds=2):
    return list(read_clips(str(path), seconds, frames=4, size=16))


def colours(clip):
    return clip.frames.mean((1, 2)).argmax(1).tolist()


def test_a_clip_of_one_second_is_one_segment(tmp_path):
    [clip] = clips(colour_clip(tmp_path / "a.mp4", [RED, BLUE], seconds=0.5), seconds=9.6)
    assert (clip.start, clip.end, colours(clip)) == (0, 1, [0, 0, 2, 2])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mts"])
def test_variable_frame_rates_go_by_time(tmp_path, suffix):
    shown = [(n / 10, RED) for n in range(10)] + [(1, GREEN), (3, BLUE), (4.9, BLUE)]
    found = clips(write_clip(tmp_path / f"a.{suffix}", [(t, np.full((48, 64, 3), c)) for t, c in shown]))
    assert [(clip.start, round(clip.end, 1)) for clip in found] == [(0, 2), (2, 4), (4, 5)]
    assert [colours(clip) for clip in found] == [[0, 0, 1, 1], [1, 1, 2, 2], [2, 2, 2, 2]]


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_phone_video_is_turned_upright(tmp_path, degrees):
    upright = np.zeros((96, 64, 3), np.uint8)
    upright[:48], upright[48:, :32] = RED, BLUE
    [plain] = clips(write_clip(tmp_path / "plain.mp4", [(0, upright)]))
    [turned] = clips(write_clip(tmp_path / "turned.mp4", [(0, np.rot90(upright, -degrees // 90))], degrees))
    assert np.abs(plain.frames.astype(int) - turned.frames).mean() < 8


def test_broken_files_say_why(tmp_path, monkeypatch):
    with wave.open(str(tmp_path / "sound.mp4"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    (tmp_path / "text.mp4").write_text("not a video")
    whole = colour_clip(tmp_path / "whole.mkv", [RED, GREEN, BLUE], seconds=8).read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    for name, reason in [("sound.mp4", "only sound"), ("text.mp4", "not a video"), ("cut.mkv", "truncated")]:
        with pytest.raises(ValueError, match=reason):
            clips(tmp_path / name)
    monkeypatch.setattr(limits, "SEGMENTS_PER_VIDEO", 2)
    with pytest.raises(ValueError, match="the limit is 2"):
        clips(tmp_path / "whole.mkv")


def test_real_clips():
    for path in shared("clips").iterdir():
        [clip] = clips(path, seconds=9.6)
        assert clip.end == pytest.approx(5, abs=0.2)
        assert clip.frames.std() > 10


def test_extraction_resumes_by_video_and_never_passes_over_a_failure(ray_session, tmp_path):
    videos, config = tmp_path / "videos", tmp_path / "config.yaml"
    videos.mkdir()
    colour_clip(videos / "007.mp4", [RED, GREEN])
    (videos / "bad.mp4").write_bytes(b"broken")
    (tmp_path / "paint.md").write_text("1. Paint it red\n2. Paint it green\n3. Paint it blue")
    np.save(tmp_path / "wording.npy", np.eye(3))
    config.write_text(
        "output: out\nencoder: {name: 'colour_encoder:ColourEncoder'}\n"
        "knowledge: {articles: paint.md, dedup_embeddings: wording.npy}\n"
        "corpus: {video_folder: videos, segment_seconds: 2}"
    )
    with pytest.raises(UserError, match=r"bad\.mp4: corrupt"):
        ray_paprika.extract(config)
    [done] = (tmp_path / "out/extract").rglob("*.npz")
    written = os.stat(done).st_mtime_ns
    with pytest.raises(UserError, match=r"bad\.mp4: corrupt"):
        ray_paprika.label(config)

    colour_clip(videos / "bad.mp4", [BLUE])
    features = Path(ray_paprika.extract(config)["features"])
    assert os.stat(done).st_mtime_ns == written
    assert np.load(features / "bad.npz")["features"].argmax(1).tolist() == [2]
    assert np.load(done)["encoder"] == "colour_encoder:ColourEncoder"
    assert ray_paprika.check(config)["segments"] == 3
    [video] = ray_paprika.predict(config, videos / "007.mp4")["predictions"]
    assert [(step["headline"], step["end"]) for step in video["steps"]] == [
        ("Paint it red", 2),
        ("Paint it green", 4),
    ]
