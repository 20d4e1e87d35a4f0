import os
import pickle

import numpy as np
import pytest
from support import read_annotations, shared

from ray_paprika.errors import UserError
from ray_paprika.readers.arrays import read_step_vectors
from ray_paprika.readers.corpus_tasks import read_video_tasks
from ray_paprika.readers.features import find_files, read_video
from ray_paprika.readers.naming import FEATURE_SUFFIXES
from ray_paprika.readers.segments import segment_times
from ray_paprika.settings.schema import Benchmark, VideoSource

TABLE = """video,task,step,start,end,split
007,Crêpes,Whisk,0.5,9.25,train
1e5,Crêpes,Flip,2,70.5,validation
-abc,Tea,Pour,1,3,test
NA,Tea,Wait,4,8,train
"""
SAVED_AS = {
    "bom": lambda t: t.encode("utf-8-sig"),
    "utf16 tabs": lambda t: t.replace(",", "\t").encode("utf-16"),
    "crlf": lambda t: t.replace("\n", "\r\n").encode(),
    "cr": lambda t: t.replace("\n", "\r").encode(),
    "german": lambda t: ("sep=;\n" + t.replace(",", ";").replace(".", ",")).encode(),
    "title and gaps": lambda t: ("My labels, v2\n\n" + t.replace("\n", "\n,,,,,\n")).encode(),
    "header case": lambda t: t.replace("video,task,step,start", "Video ID, TASK ,Step,Start (s)").encode(),
    "spelling": lambda t: t.replace("NA,Tea", "NA,TEA.").encode(),
    "pasted": lambda t: ("```csv\n" + t.replace("Pour", "Pour\0").replace("NA", "\ufeffNA") + "```").encode(),
    "full width": lambda t: t.replace("0.5", "\uff10\uff0e\uff15").replace("test", "\uff54est").encode(),
    "clock": lambda t: t.replace("70.5", "1:10.5").encode(),
    "file names": lambda t: t.replace("007", "007.MP4").encode(),
}


def annotations_of(tmp_path, data, **settings):
    (tmp_path / "a.csv").write_bytes(data)
    return read_annotations(Benchmark(annotations=tmp_path / "a.csv", **settings))


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    clean = annotations_of(tmp_path, TABLE.encode())
    assert list(clean.videos) == ["-abc", "007", "1e5", "NA"]
    assert clean.videos["007"].steps[0][:2] == (0.5, 9.25)
    assert annotations_of(tmp_path, SAVED_AS[way](TABLE)) == clean


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TABLE.encode("cp1252"), "line 2.*UTF-8"),
        (TABLE.replace("70.5", '"1,234"').encode(), "line 3.*thousands"),
        (TABLE.replace("70.5", "soon").encode(), "not a time"),
        (TABLE.replace("Whisk", "Whisk, then rest").encode(), "more cells"),
        (TABLE.replace("start", "from").encode(), "needs a header"),
        (TABLE.replace("NA,", "007,").encode(), "second task"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, data, message):
    with pytest.raises(UserError, match=message):
        annotations_of(tmp_path, data)


def test_splits_and_class_ids_depend_on_names_alone(tmp_path):
    """The release's fault 6."""
    rows = [f"v{n},task {n % 4},step {n % 7},0,5" for n in range(100)]

    def read(rows, **settings):
        return annotations_of(tmp_path, "\n".join(["video,task,step,start,end", *rows]).encode(), **settings)

    first, second = read(rows), read(rows[::-1])
    assert first == second
    assert list(first.steps) == list(second.steps) == sorted(first.steps)
    assert [video.split for video in first.videos.values()].count("test") == 20
    assert first.held_out != read(rows, split_seed=1).held_out


def test_crosstask():
    found = read_annotations(Benchmark(format="crosstask", annotations=shared("crosstask")))
    assert (len(found.tasks), len(found.steps)) == (83, 105)
    assert sum(bool(video.steps) for video in found.videos.values()) == 2750


def test_kitchen_skips_and_orders_steps():
    found = read_annotations(Benchmark(format="coin", annotations=shared("kitchen/annotations.json")))
    assert (found.skipped_steps, len(found.held_out)) == (98, 40)
    assert found.reordered_videos
    assert all(video.steps == sorted(video.steps) for video in found.videos.values())


@pytest.mark.parametrize(
    "names", ["1\tMix, then bake\n2\tTea", '1,"Mix, then bake"\r\n\r\n2,Tea', "1;Mix, then bake\n2;Tea"]
)
def test_corpus_tasks(tmp_path, names):
    (tmp_path / "names").write_text(names)
    (tmp_path / "tasks").write_text("video_id,rank,task_id\n007,0,1\nNA,0,2\nb,0,\nother,0,9")
    found = read_video_tasks(str(tmp_path / "tasks"), str(tmp_path / "names"), {"007", "NA", "b"})
    assert found == {"007": "Mix, then bake", "NA": "Tea"}


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickles_of_arrays_load(tmp_path, protocol):
    (tmp_path / "e.pickle").write_bytes(pickle.dumps(np.eye(2), protocol))
    assert (read_step_vectors(str(tmp_path / "e.pickle"), 2)[0] == np.eye(2)).all()


def test_other_pickles_run_nothing(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "e.pickle").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(UserError, match="only arrays"):
        read_step_vectors(str(tmp_path / "e.pickle"), 2)
    assert not (tmp_path / "made").exists()


def test_feature_layouts_agree(tmp_path):
    features = np.arange(12.0).reshape(3, 4)
    np.save(tmp_path / "a.npy", features.astype(np.float16))
    np.savez_compressed(tmp_path / "b.npz", features.astype(">f8"))
    (tmp_path / "c").mkdir()
    np.save(tmp_path / "c/video.npy", np.stack([features - 1, features, features + 1], 1))
    np.save(tmp_path / "c/segment_time.npy", np.arange(9).reshape(3, 3) * 3.2)
    np.save(tmp_path / "c/text_mpnet.npy", features)
    videos = [read_video(file, 4, VideoSource()) for file in find_files(str(tmp_path), FEATURE_SUFFIXES)]
    assert sorted(video.id for video in videos) == ["a", "b", "c"]
    for video in videos:
        assert video.features.tolist() == features.tolist()
        assert video.times.tolist() == [[0, 9.6], [9.6, 19.2], [19.2, 28.8]]


@pytest.mark.parametrize(
    ("given", "clips"),
    [
        ([[0, 6], [6, 12]], 3),
        ([[0, 6], [6, 12]], 2),
        ([[0, 3], [6, 9]], 2),
        ([0, 6], 1),
        ([[0, 2, 4], [6, 8, 10]], 3),
    ],
)
def test_segment_times_as_pairs_or_starts(given, clips):
    assert segment_times(np.array(given), 2, clips, 9.6).tolist() == [[0, 6], [6, 12]]
