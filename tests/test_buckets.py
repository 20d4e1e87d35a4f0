"""Storage in a bucket: throttling, refusals, and what a video costs."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import h5py
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import wait_for

from ray_paprika.errors import UserError
from ray_paprika.pipeline.digests import file_digest
from ray_paprika.readers import hdf5, large_json
from ray_paprika.readers.listing import find_files
from ray_paprika.readers.naming import FEATURE_SUFFIXES, VIDEO_SUFFIXES
from ray_paprika.readers.video import read_clips
from ray_paprika.store import bucket_files, buckets, stage, storage


def write_large_video(path):
    """Ten seconds in 20 MB."""
    noise = np.random.default_rng(0).integers(0, 255, (256, 256, 3), np.uint8)
    with av.open(str(path), "w") as container:
        options = {"g": "1", "qp": "0", "preset": "ultrafast", "bf": "0"}
        track = container.add_stream("libx264", rate=10, options=options)
        track.codec_context.width = track.codec_context.height = 256
        track.codec_context.pix_fmt = "yuv444p"
        [packet] = track.encode(av.VideoFrame.from_ndarray(noise, "rgb24")) + track.encode()
        for number in range(20_000_000 // packet.size + 1):
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base, copy.is_keyframe = track, Fraction(1, 10), True
            copy.pts = copy.dts = number
            container.mux(copy)
    return path


def test_two_seconds_of_throttling_heal(s3):
    def write_and_read(number):
        storage.write_bytes(f"s3://videos/{number}", b"%d" % number)
        return int(storage.read_bytes(f"s3://videos/{number}"))

    def as_ray_train_does():
        filesystem = pickle.loads(pickle.dumps(storage.locate("s3://videos")[0]))
        return filesystem.get_file_info("videos/absent").is_file

    storage.write_bytes("s3://videos/tiny", b"shorter than a SlowDown")
    tiny = storage.open_file("s3://videos/tiny")
    s3.throttle_at(("GET", "tiny"))
    with ThreadPoolExecutor(storage.S3_THREADS + 2) as pool:
        read = pool.submit(tiny.read)
        wait_for(lambda: s3.throttled)
        in_a_worker = pool.submit(as_ray_train_does)
        assert list(pool.map(write_and_read, range(20))) == list(range(20))
    assert (read.result(), in_a_worker.result()) == (b"shorter than a SlowDown", False)


@pytest.mark.parametrize(("suffix", "most_requests"), [("mp4", 8), ("mkv", 8), ("mts", 20)])
def test_a_video_costs_few_requests_and_is_read_once(s3, tmp_path, suffix, most_requests):
    path = write_large_video(tmp_path / f"a.{suffix}")
    s3.client.upload_file(str(path), "videos", f"{suffix}/{path.name}")
    [remote] = find_files(f"s3://videos/{suffix}", VIDEO_SUFFIXES)
    [local] = find_files(str(tmp_path), VIDEO_SUFFIXES)
    s3.answered.clear()

    assert file_digest(remote) == file_digest(local)
    clips = [list(read_clips(file.path, 2, frames=1, size=8)) for file in (remote, local)]
    np.testing.assert_equal(*clips)
    assert len(s3.answered) <= most_requests
    assert sum(size for _, _, size in s3.answered) <= path.stat().st_size + 2**20


def test_a_failed_request_is_never_taken_for_a_damaged_or_missing_file(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(buckets, "S3_RETRIES", 2)
    s3.client.upload_file(str(write_large_video(tmp_path / "a.mkv")), "videos", "cut/a.mkv")
    storage.write_table("s3://videos/cut/table.parquet", pa.table({"a": [1]}))
    storage.write_json("s3://videos/cut/manifest.json", {"recipe": 100 * "long "})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = np.ones((3, 4))
    s3.client.upload_file(str(tmp_path / "a.h5"), "videos", "cut/a.h5")

    clips = read_clips("s3://videos/cut/a.mkv", 1, frames=1, size=8)
    next(clips)
    s3.denies = lambda method, path: method == "GET" and "?" not in path
    for read in [
        lambda: list(clips),
        lambda: storage.read_table("s3://videos/cut/table.parquet"),
        lambda: stage.read_record("s3://videos/cut"),
        lambda: find_files("s3://videos/cut/a.h5", FEATURE_SUFFIXES),
    ]:
        with pytest.raises(OSError, match=r"^Cannot reach s3://videos/cut/.*AWS_\* credentials"):
            read()


def test_libraries_that_read_in_steps_get_the_files_content(s3, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["video"] = np.arange(12.0).reshape(3, 4)
    s3.client.upload_file(str(tmp_path / "a.h5"), "videos", "a.h5")
    [video] = find_files("s3://videos/a.h5", FEATURE_SUFFIXES)
    np.testing.assert_equal(list(hdf5.read_arrays(video.path).values()), [np.arange(12.0).reshape(3, 4)])

    content = {f"vidéo {number}": [number] * 100 for number in range(1000)}
    storage.write_json("s3://videos/a.json", content)
    s3.answered.clear()
    assert dict(large_json.members("s3://videos/a.json")) == content
    assert len(s3.answered) <= 4


def test_another_kind_of_uri_is_refused():
    with pytest.raises(UserError, match="s3:// or gs://"):
        storage.exists("ftp://videos/a")


@given(st.binary(max_size=60), st.lists(st.tuples(st.integers(0, 70), st.integers(0, 30)), max_size=20))
def test_a_file_in_pieces_reads_as_the_whole(data, reads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bucket_files, "PIECE_BYTES", 7)
        pieces = bucket_files.PieceReader("s3://videos/a", pa.BufferReader(data))
        file = io.BufferedReader(pieces, 4)
        for start, count in reads:
            file.seek(start)
            assert file.read(count) == data[start : start + count]
            assert len(pieces.pieces) <= 5
