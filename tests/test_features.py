"""Feature files: their names, formats and shapes, and whether they fit the step embeddings."""

import io
import pickle
import unicodedata
import zipfile

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ray_paprika.errors import UserError
from ray_paprika.graph.chance import measure_match, require_match
from ray_paprika.readers.array_files import load_arrays
from ray_paprika.readers.features import features_of, find_files, read_video
from ray_paprika.readers.naming import FEATURE_SUFFIXES, name_videos
from ray_paprika.readers.segments import pool, segment_times
from ray_paprika.settings.schema import VideoSource

ROWS = np.random.default_rng(0).integers(-9, 9, (20, 8)).astype(np.float32)


def read(path, width=8, **settings):
    [file] = find_files(str(path), FEATURE_SUFFIXES)
    return read_video(file, width, VideoSource(**settings))


@pytest.mark.parametrize(
    ("names", "videos"),
    [
        (["a.npy", "b.npy", "video.npy"], {"a": None, "b": None, "video": None}),
        (["x/a.npy", "x/b.npy", "x/video.npy"], {"a": None, "b": None, "x": None}),
        (["segment_time.npy", "text_mpnet.npy", "video.npy"], {"folder": "segment_time.npy"}),
        (["a/audio.npy", "a/video.npy", "b/audio.npy", "b/video.npy"], {"a": None, "b": None}),
        (
            ["v_1_clip.npy", "v_1_fps.npy", "v_1_timestamps_ms.npy", "v_2.npy", "v_30_fps.npy"],
            {"v_1": "v_1_timestamps_ms.npy", "v_2": None, "v_30_fps": None},
        ),
        (["a.mp4.npy", "b.PT", "c.h5", "notes.txt"], {"a": None, "b": None, "c": None}),
        ([unicodedata.normalize("NFD", "crêpe.npy")], {"crêpe": None}),
    ],
)
def test_names_give_ids_and_sidecars(names, videos):
    found = list(name_videos(names, FEATURE_SUFFIXES, "folder"))
    assert [(video.id, video.times) for video in found] == list(videos.items())


def save_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


SAVED_AS = {
    "tensor.pt": lambda path: torch.save(torch.tensor(ROWS, requires_grad=True), path),
    "bfloat16.pt": lambda path: torch.save(torch.tensor(ROWS).bfloat16(), path),
    "dict.pth": lambda path: torch.save({"feats": torch.tensor(ROWS), "name": "v", "fps": 25.0}, path),
    "numpy.pt": lambda path: torch.save({"feats": ROWS, "frames": [1, [2, 3]]}, path),
    "list.pt": lambda path: torch.save(list(torch.tensor(ROWS)[:, None]), path),
    "one.h5": lambda path: save_h5(path, data=ROWS),
    "group.hdf5": lambda path: save_h5(path, **{"v/clip": ROWS, "times": np.arange(20) * 9.6}),
    "timestamps.npz": lambda path: np.savez(path, clip=ROWS, timestamps_ms=np.arange(20) * 9600),
    "transposed.npy": lambda path: np.save(path, ROWS.T),
    "batch.npy": lambda path: np.save(path, ROWS[None]),
    "batch of clips.npy": lambda path: np.save(path, np.stack([ROWS - 1, ROWS + 1], 1)[None]),
    "batch transposed.npy": lambda path: np.save(path, ROWS.T[None]),
    "pooled.npy": lambda path: np.save(path, ROWS[:, :, None, None]),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_features_read_the_same_however_they_were_saved(tmp_path, name):
    SAVED_AS[name](tmp_path / name)
    video = read(tmp_path)
    assert video.features.tolist() == features_of(tmp_path / name, 8).tolist() == ROWS.tolist()
    assert video.times[-1].tolist() == [182.4, 192]


def test_one_hdf5_file_may_hold_all_videos(tmp_path):
    save_h5(tmp_path / "all.h5", **{"a.mp4": ROWS, "b/c3d": ROWS[:5], "b/times": np.arange(5), "fps": 25})
    files = sorted(find_files(str(tmp_path / "all.h5"), FEATURE_SUFFIXES))
    a, b = (read_video(file, 8, VideoSource()) for file in files)
    assert (a.id, a.features.tolist(), b.id, b.times[-1, 1]) == ("a", ROWS.tolist(), "b", 5)
    with pytest.raises(ValueError, match=r"one \.h5 file of them all"):
        read(tmp_path)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_square_array_is_turned_so_that_neighbours_in_time_are_alike(transposed):
    random = np.random.default_rng(0)
    rows = np.repeat(random.standard_normal((8, 32), np.float32), 4, axis=0)
    assert (features_of(rows.T if transposed else rows, 32) == rows).all()


@pytest.mark.parametrize(
    ("shape", "message"),
    [((4, 40, 8), "batch of videos"), ((8, 768), "another encoder"), ((8,), "shape"), ((5, 7), "width 7")],
)
def test_an_unclear_shape_names_the_cause(tmp_path, shape, message):
    np.save(tmp_path / "v.npy", np.ones(shape))
    for source in (tmp_path / "v.npy", np.ones(shape), torch.ones(shape)):
        with pytest.raises(UserError, match=message):
            features_of(source, 8)


def test_clips_are_averaged_but_an_array_that_may_be_a_batch_is_not(tmp_path):
    assert features_of(np.ones((1, 3, 8)), 8).shape == (1, 8)
    np.save(tmp_path / "ten crops.npy", np.ones((32, 10, 8)))
    assert read(tmp_path).features.shape == (32, 8)
    with pytest.raises(UserError, match="batch of videos"):
        features_of(np.ones((32, 10, 8)), 8)


def test_sidecar_timestamps_time_the_rows_and_pool_them(tmp_path):
    np.save(tmp_path / "v_clip.npy", ROWS)
    np.save(tmp_path / "v_fps.npy", 2.0)
    np.save(tmp_path / "v_timestamps_ms.npy", np.arange(20) * 500.0)
    for path in (tmp_path, tmp_path / "v_clip.npy"):
        assert (read(path).id, read(path).times[-1].tolist()) == ("v", [9.5, 10])
    pooled = read(tmp_path, row_seconds=0.5, segment_seconds=4)
    assert pooled.times.tolist() == [[0, 4], [4, 8], [8, 10]]
    assert pooled.features[2].tolist() == ROWS[16:].mean(0).tolist()


@given(st.integers(1, 300), st.sampled_from([0.04, 0.5, 1, 3.2, 20]), st.sampled_from([1, 9.6, 10]))
def test_pooling_keeps_every_row_and_the_length(count, row_seconds, seconds):
    times = segment_times(None, count, 1, row_seconds)
    means, spans = pool(times.mean(1, keepdims=True).astype(np.float32), times, seconds)
    assert (spans[0, 0], spans[-1, 1]) == (0, times[-1, 1])
    assert (spans[1:, 0] == spans[:-1, 1]).all()
    assert np.allclose(means[:, 0], spans.mean(1), rtol=1e-4)
    assert (np.diff(spans) < seconds + row_seconds + 1e-6).all()


def huge_header():
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        stream, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 8)}
    )
    return stream.getvalue()


def zipped(path, data):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("features.npy", data)


def empty_h5(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("features", dtype="f4", **options)


REFUSED = {
    "header.npy": (lambda path: path.write_bytes(huge_header()), "truncated"),
    "header.npz": (lambda path: zipped(path, huge_header()), "truncated"),
    "zeros.npz": (lambda path: zipped(path, bytes(2_000_000)), "unpack"),
    "zeros.pt": (lambda path: zipped(path, bytes(2_000_000)), "unpack"),
    "strides.pt": (lambda path: torch.save(torch.ones(1).expand(10**12, 8), path), "unpack"),
    "lists.pkl": (lambda path: path.write_bytes(pickle.dumps([[[[0] * 999] * 999] * 999] * 999)), "unpack"),
    "unwritten.h5": (lambda path: empty_h5(path, shape=(10**12, 8), chunks=(8, 8)), "unpack"),
    "external.h5": (lambda path: empty_h5(path, shape=(2, 8), external=f"{path}.raw"), "other files"),
    "object.pt": (lambda path: torch.save(io.BytesIO(), path), "more than tensors"),
    "old.pt": (lambda path: torch.save(torch.ones(8), path, _use_new_zipfile_serialization=False), "again"),
    "dict.npy": (lambda path: np.save(path, {"features": ROWS}), "Python objects"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_cannot_claim_memory_or_run_code(tmp_path, monkeypatch, name):
    monkeypatch.setattr("ray_paprika.limits.UNPACKED_BYTES", 1_000_000)
    write, message = REFUSED[name]
    write(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        load_arrays(str(tmp_path / name))


@pytest.mark.parametrize("name", ["tensor.pt", "one.h5", "timestamps.npz", "batch.npy"])
def test_a_damaged_file_is_read_or_reported(tmp_path, name):
    SAVED_AS[name](tmp_path / name)
    whole, random = (tmp_path / name).read_bytes(), np.random.default_rng(0)
    for length in random.integers(0, len(whole) - 30, 20):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(UserError, match=name):
            features_of(tmp_path / name, 8)


def videos_of(steps, random, noise):
    shown = np.repeat(steps, 4, axis=0)
    return [shown + noise * random.standard_normal(shown.shape, np.float32) for _ in range(5)]


@pytest.mark.parametrize(("steps", "width"), [(2, 4), (3, 4), (4, 8), (5, 64), (30, 512)])
def test_true_embeddings_never_stop_a_run(steps, width):
    for seed in range(10):
        random = np.random.default_rng(seed)
        embeddings = random.standard_normal((steps, width), np.float32)
        quality = measure_match(videos_of(embeddings, random, noise=seed / 4), embeddings)
        assert not quality or not quality.conclusive or quality.deviations > 2


def test_embeddings_of_another_encoder_stop_a_run_unless_trusted(capsys):
    random = np.random.default_rng(0)
    true, other = random.standard_normal((2, 6, 64), np.float32) + 3 * random.standard_normal((2, 1, 64))
    quality = measure_match(videos_of(true, random, noise=0.5), other)
    with pytest.raises(UserError, match="no better than chance"):
        require_match(quality, trusted=False)
    require_match(quality, trusted=True)
    assert "no better than chance" in capsys.readouterr().err
