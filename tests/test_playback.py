"""Video files as cameras, editors and downloaders leave them. Each must read as a player shows it."""

from fractions import Fraction

import av
import numpy as np
import pytest
from support import shared

from ray_paprika.pipeline.adoption import adoptable
from ray_paprika.readers.features import Video, write_video
from ray_paprika.readers.listing import find_files
from ray_paprika.readers.naming import VIDEO_SUFFIXES
from ray_paprika.readers.skipping import Skipping
from ray_paprika.readers.video import read_clips, read_times
from ray_paprika.store import extracted, storage

RATE = 10
RGB = [0, 0, 1, 1, 2, 2]  # red, green and blue, for two seconds each


def add_track(container, codec="libx264", size=32, pixels="yuv420p", **options):
    track = container.add_stream(codec, rate=RATE, options={"g": "20", "sc_threshold": "0"} | options)
    track.codec_context.width = track.codec_context.height = size
    track.codec_context.pix_fmt = pixels
    return track


def pictures(track, colours, start=0):
    """Packets that show each colour for a second; None leaves the picture standing."""
    packets = []
    for number, colour in enumerate(colour for colour in colours for _ in range(RATE)):
        if colour is not None:
            picture = np.zeros((track.codec_context.height, track.codec_context.width, 3), np.uint8)
            picture[..., colour] = 255
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = round(start * RATE) + number, Fraction(1, RATE)
            packets += track.encode(frame)
    return packets + track.encode()


def silence(track, seconds, start=0):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, seconds * 32000), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = 32000, start * 32000, Fraction(1, 32000)
    return track.encode(frame) + track.encode()


def record(path, colours, start=0, late=0, sound=0, muxer=None, **options):
    with av.open(str(path), "w", options=muxer) as container:
        track = add_track(container, **options)
        sound_track = sound and container.add_stream("mp2" if path.suffix == ".mpg" else "aac", 32000)
        packets = pictures(track, colours, start + late)
        if sound:
            packets += silence(sound_track, sound, start)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def join(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def seen(path, seconds=1):
    """The colour in the middle of each segment."""
    clips = list(read_clips(str(path), seconds, frames=1, size=8))
    assert len(read_times(str(path), seconds)) == len(clips)
    return [int(clip.frames.mean((0, 1, 2)).argmax()) for clip in clips]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("mp4", {}),
        ("mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov+delay_moov"}}),
        ("mov", {"pixels": "yuv420p10le", "colorspace": "bt2020nc", "color_trc": "arib-std-b67"}),
        ("mkv", {"start": 500}),
        ("webm", {"codec": "libvpx", "muxer": {"live": "1"}}),
        ("avi", {}),
        ("avi", {"codec": "mpeg4", "bf": "2"}),
        ("wmv", {"codec": "wmv2"}),
        ("flv", {}),
        ("mpg", {"codec": "mpeg2video", "bf": "2"}),
        ("mpg", {}),
        ("mpg", {"codec": "mpeg2video", "sound": 6}),
        ("mts", {}),
        ("mts", {"codec": "libx265", "x265-params": "log-level=none"}),
        ("m2ts", {"start": 3600}),
        ("ts", {"start": 2**33 // 90000 - 3}),  # the timestamps wrap around on the way
    ],
    ids=str,
)
def test_every_container_plays_from_its_start(tmp_path, suffix, options):
    path = record(tmp_path / f"a.{suffix}", RGB, **options)
    assert seen(path, 2) == [0, 1, 2]
    [whole] = read_clips(str(path), 10, frames=6, size=8)
    assert whole.frames.mean((1, 2)).argmax(1).tolist() == RGB
    assert whole.end == pytest.approx(6, abs=0.11)


@pytest.mark.parametrize("sound", [0, 2])
@pytest.mark.parametrize("starts", [(0, 0, 0), (900, 100, 5000), (1, 3, 5), (50, 51, 0)], ids=str)
@pytest.mark.parametrize(("suffix", "codec"), [("mts", "libx264"), ("mpg", "mpeg2video")])
def test_joined_recordings_follow_each_other(tmp_path, suffix, codec, starts, sound):
    parts = [
        record(tmp_path / f"{colour}.{suffix}", [colour] * 2, start, sound=sound, codec=codec, size=size)
        for colour, (start, size) in enumerate(zip(starts, (32, 64, 32), strict=True))
    ]
    assert seen(join(tmp_path / f"joined.{suffix}", *parts), 2) == [0, 1, 2]


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "libx264"), ("webm", "libvpx")])
def test_appended_files_with_a_header_each_are_refused(tmp_path, suffix, codec):
    parts = [record(tmp_path / f"{colour}.{suffix}", [colour] * 2, codec=codec) for colour in range(3)]
    with pytest.raises(ValueError, match="clock starts again"):
        seen(join(tmp_path / f"joined.{suffix}", *parts))


@pytest.mark.parametrize("suffix", ["mp4", "avi", "flv"])
def test_half_a_download_is_refused(tmp_path, suffix):
    whole = record(tmp_path / f"a.{suffix}", RGB * 3, muxer={"movflags": "faststart"}).read_bytes()
    (tmp_path / f"a.{suffix}").write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(ValueError, match="truncated"):
        seen(tmp_path / f"a.{suffix}")


def test_the_sound_keeps_the_clock_going_in_a_transport_stream(tmp_path):
    still = record(tmp_path / "still.mts", [0, *[None] * 14, 1, 1, 1], sound=18)
    assert seen(still, 3) == [0, 0, 0, 0, 0, 1]
    first = record(tmp_path / "first.mts", [0] * 3, sound=9)
    second = record(tmp_path / "second.mts", [1] * 6, sound=6)
    assert seen(join(tmp_path / "joined.mts", first, second), 5) == [0, 0, 1]


def test_a_recording_on_another_track_is_not_silently_left_out(tmp_path):
    first = record(tmp_path / "first.mts", RGB)
    second = record(tmp_path / "second.mts", RGB, muxer={"mpegts_start_pid": "700"})
    with pytest.raises(ValueError, match="separate files"):
        seen(join(tmp_path / "joined.mts", first, second))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mts"])
def test_a_picture_that_starts_after_the_sound_keeps_its_times(tmp_path, suffix):
    late = record(tmp_path / f"a.{suffix}", [0, 1, 1, 1, 1, 2, 2, 2, 2], late=3, sound=12)
    assert seen(late, 4) == [0, 1, 2]


@pytest.mark.parametrize("suffix", ["mp4", "mov"])
def test_an_edit_list_hides_what_lies_before_a_cut(tmp_path, suffix):
    cut = record(tmp_path / f"cut.{suffix}", [2, 2, 2, *RGB], start=-3, g="50")
    assert seen(cut) == RGB


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_a_transport_stream_cut_between_keyframes_keeps_its_times(tmp_path, codec):
    with av.open(str(tmp_path / "cut.mts"), "w") as container:
        track = add_track(container, codec, bf="0")
        container.mux(pictures(track, [0, 0, 0, 1, 1, 2, 2])[RATE:])
    assert seen(tmp_path / "cut.mts") == RGB


def test_a_brief_fault_is_skipped_and_a_long_one_refused(tmp_path):
    whole = record(tmp_path / "whole.mp4", RGB, g="5")
    with av.open(str(whole)) as container:
        places = [packet.pos for packet in container.demux() if packet.size]

    def damaged(packets):
        data = bytearray(whole.read_bytes())
        for place in packets:
            data[place : place + 4] = b"\xff" * 4
        (tmp_path / "damaged.mp4").write_bytes(data)
        return tmp_path / "damaged.mp4"

    assert seen(damaged(places[23:24])) == RGB
    with pytest.raises(ValueError, match="corrupt"):
        seen(damaged(places[20:]))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(
    ("other_size", "other_seconds", "marked"),
    [(64, 1, "other"), (64, 1, None), (16, 6, None), (64, 6, "main")],
    ids=["short and marked", "short", "small", "not marked"],
)
def test_the_main_track_is_played(tmp_path, suffix, other_size, other_seconds, marked):
    with av.open(str(tmp_path / f"a.{suffix}"), "w") as container:
        tracks = {"other": add_track(container, size=other_size), "main": add_track(container)}
        if marked:
            tracks[marked].disposition = av.stream.Disposition.default
        container.mux(pictures(tracks["other"], [2] * other_seconds) + pictures(tracks["main"], RGB))
    assert seen(tmp_path / f"a.{suffix}") == RGB


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_all_eight_display_matrices(tmp_path, degrees, mirrored):
    upright = np.zeros((48, 32, 3), np.uint8)
    upright[:24, :16, 0] = upright[:24, 16:, 1] = upright[24:, :16, 2] = 255
    # A player turns the stored picture anticlockwise, then mirrors it.
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -degrees // 90)
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        track = add_track(container)
        track.codec_context.height, track.codec_context.width = stored.shape[:2]
        track.set_display_rotation(degrees, hflip=mirrored)
        container.mux(track.encode(av.VideoFrame.from_ndarray(stored.copy(), "rgb24")) + track.encode())
    [clip] = read_clips(str(tmp_path / "a.mp4"), 1, frames=1, size=32)
    assert np.abs(clip.frames[0].astype(int) - upright[8:40]).mean() < 12


@pytest.mark.parametrize("suffix", ["avi", "mkv", "mp4"])
def test_tags_need_not_be_utf8(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    with av.open(str(path), "w") as container:
        track = add_track(container, bf="0")
        container.metadata["title"] = track.metadata["title"] = "Cr?pes"
        container.mux(pictures(track, RGB))
    path.write_bytes(path.read_bytes().replace(b"Cr?pes", "Crêpes".encode("latin-1")))
    assert seen(path) == RGB


def test_features_of_format_1_are_kept_unless_it_misread_their_video(tmp_path):
    videos = tmp_path / "videos"
    videos.mkdir()
    record(videos / "plain.mp4", RGB, sound=6)
    record(videos / "late.mp4", RGB, late=2, sound=8)
    record(videos / "stream.mts", RGB)
    for name, mirrored in [("turned", False), ("mirrored", True)]:
        with av.open(str(videos / f"{name}.mp4"), "w") as container:
            track = add_track(container)
            track.set_display_rotation(90, hflip=mirrored)
            container.mux(pictures(track, RGB))
    files = find_files(str(videos), VIDEO_SUFFIXES)
    folder = extracted.format_1_folder(str(tmp_path), "model", files.folder, 6.0)
    for file in files:
        storage.write_bytes(f"{folder}/done/{file.id}/{file.stamp.replace('/', '-')}", b"")
        write_video(
            f"{folder}/features/{file.id}.npz", Video(file.id, np.ones((1, 3)), np.array([[0, 6]]), "model")
        )
    assert adoptable(str(tmp_path), "model", 6.0, files).keys() == {"plain", "turned"}


@pytest.mark.parametrize(
    "name", ["b-frames.mts", "joined.mts", "late-picture.mp4", "still-first.mkv", "latin1-tag.avi"]
)
def test_files_that_were_once_misread(name):
    assert seen(shared("../cases/videos") / name, 2) == [0] * 5 + [1] * 5 + [2] * 5


def test_a_mirrored_file_is_not_upside_down():
    [clip] = read_clips(str(shared("../cases/videos/mirrored.mp4")), 10, frames=1, size=16)
    assert clip.frames[0, 0].mean(0).argmax() == 0


def drifting(path, seed):
    """Pictures that all differ, with B-frames, and now and then a long pause."""
    random = np.random.default_rng(seed)
    texture = random.integers(0, 255, (8, 8, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    pauses = random.choice([1, 25], 150, p=[0.97, 0.03])
    with av.open(str(path), "w") as container:
        track = add_track(container, bf="3", b_strategy="0")
        for number, moment in enumerate(np.cumsum(pauses)):
            frame = av.VideoFrame.from_ndarray(np.roll(texture, number, 1))
            frame.pts, frame.time_base = int(moment), Fraction(1, RATE)
            container.mux(track.encode(frame))
        container.mux(track.encode())
    return path


@pytest.mark.parametrize("name", ["mp4", "mkv", "ts", "avi", "flv", "bread"])
def test_skipping_unseen_pictures_changes_no_pixel(tmp_path, monkeypatch, name):
    if name == "bread":
        cases = [(shared("bread") / "bread.mp4", 9.6, 3)]
    else:
        shapes = [(9.6, 3), (4, 8), (2.5, 1), (0.3, 2)]
        cases = [(drifting(tmp_path / f"{seed}.{name}", seed), *shape) for seed, shape in enumerate(shapes)]

    def pixels():
        return [
            [clip.frames.tobytes() for clip in read_clips(str(path), *shape, 16)] for path, *shape in cases
        ]

    quick = pixels()
    monkeypatch.setattr(Skipping, "steering", lambda self, packets: packets)
    assert quick == pixels()
