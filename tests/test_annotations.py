"""Annotations: units, workbooks, splits, and the comparison of their times with the videos'."""

import datetime
import itertools
import json
import re
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import read_annotations

from ray_paprika.errors import UserError
from ray_paprika.readers.annotations import read_benchmarks, require_same_clock
from ray_paprika.readers.tables import read_rows
from ray_paprika.readers.timing import compare_times
from ray_paprika.settings.schema import Benchmark


def benchmark(tmp_path, lines, name="a.csv", **settings):
    (tmp_path / name).write_text("\n".join(lines))
    return Benchmark(annotations=tmp_path / name, **settings)


def splits_of(annotations):
    return {name: video.split for name, video in annotations.videos.items()}


@pytest.mark.parametrize(
    ("header", "cells", "settings"),
    [
        ("Start (ms),End (ms)", "30000,90000", {}),
        ("start_ms,end_ms", '"30,000","90,000"', {}),
        ("start,end\n,,,[ms],[ms]", "30000,90000", {}),
        ("startMillis,endMillis", "30.000,90.000", {}),
        ("Start time [msec],End time", "30000,90000", {}),
        ("start in minutes,end in minutes", "0.5,1.5", {}),
        ("start (min),end (min)", "0:30,1:30", {}),
        ("start_sec,stop_sec", "30,90", {"annotation_fps": 25}),
        ("STARTTIME,ENDTIME", "30,90", {}),
        ("start_frame,end_frame", "750,2250", {"annotation_fps": 25}),
        ("start,end", "750,2250", {"annotation_fps": 25}),
        ("frame_start,frame_end,fps", "750,2250,25", {}),
        ("start (frames at 25 fps),end (frames at 25 fps)", "750,2250", {}),
        ("start_frame,stop_frame,start_timestamp,stop_timestamp", "1,2,00:00:30.00,00:01:30.00", {}),
        ("start (mm:ss),end (mm:ss)", "0:30:00,1:30:00", {}),
        ("start (hh:mm:ss),end (hh:mm:ss)", "0:00:30,0:01:30", {}),
        ("start,end", "00:00:29:25,00:01:30:00", {"annotation_fps": 25}),
        ("start,end", "30000 ms,1m30s", {}),
    ],
)
def test_units_are_obeyed(tmp_path, header, cells, settings):
    lines = [f"video,task,step,{header}", f"v,Tea,Pour,{cells}"]
    assert read_annotations(benchmark(tmp_path, lines, **settings)).videos["v"].steps[0][:2] == (30, 90)


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("start_frame,end_frame", "750,2250", "frames.*annotation_fps"),
        ("start (s),end (ms)", "30,90000", "different units"),
        ("start,end", "12:30:00 AM,1:30:00 AM", "time of day"),
        ("start,end", "3 eggs,4", "not a time"),
    ],
)
def test_unclear_times_are_asked_about(tmp_path, header, cells, message):
    with pytest.raises(UserError, match=message):
        read_annotations(benchmark(tmp_path, [f"video,task,step,{header}", f"v,Tea,Pour,{cells}"]))


def steps_in(lengths, written=lambda seconds: seconds):
    edges = {name: (np.linspace(0.05, 0.93, 5) * length).round() for name, length in lengths.items()}
    return {name: [(written(a), written(b)) for a, b in itertools.pairwise(e)] for name, e in edges.items()}


LENGTHS = {f"v{n}": 100.0 + 37 * n for n in range(12)}


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (lambda s: s * 1000, "milliseconds"),
        (lambda s: round(s * 29.97), "likely frame numbers"),
        (lambda s: s // 2 * 60, "likely frame numbers"),
        (lambda s: s * 60, "Excel"),
        (lambda s: s / 60, "minutes"),
        (lambda s: s / 9.6, "row_seconds"),
        (lambda s: s / 2, "segment_seconds"),
        (lambda s: s * 16 / 9.6, "about 15 s.*segment_seconds"),
    ],
)
def test_a_wrong_clock_is_told_with_its_cause(written, cause):
    assert re.search(cause, compare_times(steps_in(LENGTHS, written), LENGTHS, 9.6).problem)


@given(st.lists(st.tuples(st.floats(5, 5000), st.floats(0.6, 1.08)), min_size=1, max_size=30))
def test_steps_that_end_near_the_end_raise_no_alarm(videos):
    lengths = {str(n): length for n, (length, _) in enumerate(videos)}
    steps = {str(n): [(0, length * reach)] for n, (length, reach) in enumerate(videos)}
    assert compare_times(steps, lengths, 9.6)[:2] == (None, [])


def test_one_slip_among_many_videos_is_named_and_stops_nothing():
    assert compare_times(steps_in(LENGTHS) | {"v3": [(0, 9999)]}, LENGTHS)[:2] == (None, ["v3"])


def test_one_video_in_another_unit_stops_a_run(tmp_path):
    rows = [f"{name},Tea,Pour,0,{length * (1000 if name == 'v3' else 1)}" for name, length in LENGTHS.items()]
    settings = benchmark(tmp_path, ["video,task,step,start,end", *rows])
    with pytest.raises(UserError, match=r"1 of 12 videos: in v3.*another unit"):
        require_same_clock(read_annotations(settings), LENGTHS, settings, settings)


def test_times_can_be_trusted(tmp_path):
    settings = benchmark(tmp_path, ["video,task,step,start,end", "v0,Tea,Pour,0,4"])
    annotations = read_annotations(settings)
    with pytest.raises(UserError, match=r"(?s)end at 4 s, the video at 100 s.*trust_times"):
        require_same_clock(annotations, LENGTHS, settings, settings)
    trusting = settings.model_copy(update={"trust_times": True})
    assert require_same_clock(annotations, LENGTHS, trusting, trusting).reach == 0.04


def with_column(heading, values):
    return [f"video,task,step,start,end,{heading}", *(f"v{n},Tea,Pour,0,5,{v}" for n, v in enumerate(values))]


@pytest.mark.parametrize("heading", ["set", "Partition", "fold", "Teilmenge", "data_split", ""])
def test_splits_under_any_heading_are_used(tmp_path, heading):
    lines = with_column(heading, ["Test", "train set", "val", "training", "test"])
    found = splits_of(read_annotations(benchmark(tmp_path, lines)))
    assert list(found.values()) == ["test", "train", "validation", "train", "test"]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("is_test", [0, 0, 1]),
        ("fold", [1, 2, 3]),
        ("held out", ["", "x", ""]),
        ("group", ["train", "train", "eval"]),
        ("ensemble", ["entraînement", "entraînement", "test"]),
        ("a,b", ["train,test", "test,train", "train,train"]),
    ],
)
def test_a_column_that_may_be_a_split_is_asked_about(tmp_path, heading, values):
    with pytest.raises(UserError, match="may give the splits"):
        read_annotations(benchmark(tmp_path, with_column(heading, values)))


def test_other_columns_are_no_splits(tmp_path):
    lines = with_column(
        "object,tester", [f"{thing},{n % 2}" for n, thing in enumerate(["train", *"abcdefg"])]
    )
    assert read_annotations(benchmark(tmp_path, lines)).drawn_splits == ["test", "validation"]


def test_coin_splits_under_another_key_are_used(tmp_path):
    given = {"a": "test", "b": "train", "c": "validation", "d": "test"}
    entries = {name: {"class": "Tea", "split": split, "annotation": []} for name, split in given.items()}
    settings = benchmark(tmp_path, [json.dumps({"database": entries})], "a.json", format="coin")
    assert splits_of(read_annotations(settings)) == given


def test_no_benchmark_trains_or_validates_on_the_test_videos_of_another(tmp_path):
    first = ["train"] * 12 + ["validation"] * 4 + ["test"] * 4
    second = ["test"] * 2 + ["train"] * 10 + ["test"] * 4 + ["validation"] * 4
    columns = {"a": first, "b": second, "drawn": [""] * 20}
    found = read_benchmarks({n: benchmark(tmp_path, with_column("split", c), n) for n, c in columns.items()})
    tested = {video for annotations in found.values() for video in annotations.in_split("test")}
    assert tested == {f"v{n}" for n in [0, 1, *range(12, 20)]}
    for annotations in found.values():
        assert annotations.in_split("validation")
        assert not tested & (annotations.in_split("train") | annotations.in_split("validation"))
    assert (found["a"].tested_elsewhere, len(found["a"].in_split("test"))) == (6, 4)


def test_ids_in_any_unicode_form_are_one(tmp_path):
    rows = [f"{unicodedata.normalize(form, 'crêpe')},Tea,Pour,0,5" for form in ("NFD", "NFC")]
    assert list(read_annotations(benchmark(tmp_path, ["video,task,step,start,end", *rows])).videos) == [
        "crêpe"
    ]


def test_a_workbook_reads_as_it_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these labels"])
    for name, video in [("Train", 7), ("Val", "b"), ("Test", "c")]:
        sheet = book.create_sheet(name)
        for row in [["My labels"], [], ["Video", "Task", "Step", "Start", "End"]]:
            sheet.append(row)
        sheet.append([video, "Tea", "Pour", 1.234, datetime.time(1, 2)])
        sheet.append([video, "Tea", "Wait", datetime.time(0, 1, 2, 500_000), datetime.timedelta(seconds=70)])
        sheet["A4"].number_format = sheet["A5"].number_format = "000"
        sheet["E4"].number_format = "h:mm"
    sheet["XFD20000"] = "a stray cell"
    book.save(tmp_path / "a.xlsx")
    found = read_annotations(Benchmark(annotations=tmp_path / "a.xlsx"))
    assert splits_of(found) == {"007": "train", "b": "validation", "c": "test"}
    assert [step[:2] for step in found.videos["007"].steps] == [(1.234, 62), (62.5, 70)]


def test_a_damaged_or_inflated_workbook_is_refused(tmp_path, monkeypatch):
    (tmp_path / "cut.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(UserError, match="not a readable workbook"):
        read_rows(str(tmp_path / "cut.xlsx"), {"task": []})
    monkeypatch.setattr("ray_paprika.limits.UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 100_000)
    with pytest.raises(UserError, match="unpack"):
        read_rows(str(tmp_path / "big.xlsx"), {"task": []})
