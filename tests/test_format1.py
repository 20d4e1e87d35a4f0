"""What version 0.1.0 stored still opens. It wrote `format1/stored` from the files beside it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import label_rows, stored_files

import ray_paprika
from ray_paprika.pipeline import extract
from ray_paprika.settings.load import load_config
from ray_paprika.settings.schema import DEFAULT_ENCODER, EARLIER_ENCODER
from ray_paprika.store import extracted

pytestmark = pytest.mark.usefixtures("in_place")


@pytest.fixture
def config(tmp_path):
    shutil.copytree(Path(__file__).parent / "format1", tmp_path / "copy", copy_function=shutil.copy)
    return tmp_path / "copy/config.yaml"


@pytest.fixture
def encoded(monkeypatch):
    """The videos that pass through the encoder."""
    ids, store = [], extract.Extractor._store
    monkeypatch.setattr(extract.Extractor, "_store", lambda *a: (ids.append(a[1].id), store(*a)))
    return ids


def test_a_copied_project_gives_its_labels_and_extracts_nothing(config, encoded):
    [old] = config.parent.glob("stored/labels/*/shards")
    assert label_rows(ray_paprika.label(config, "labels.source=matched")) == label_rows({"labels": old})
    assert sorted(os.listdir(ray_paprika.extract(config)["features"])) == ["all.npz", "late.npz", "short.npz"]
    assert not encoded

    video = config.parent / "videos/all.mp4"
    video.write_bytes(video.read_bytes().replace(b"Lavf", b"Edit"))
    ray_paprika.extract(config)
    ray_paprika.extract(config, "corpus.segment_seconds=1")
    assert sorted(encoded) == ["all", "all", "late", "short"]


@pytest.mark.parametrize("moved", [False, True])
def test_where_dates_were_kept_a_file_of_another_date_is_extracted_again(config, encoded, moved):
    [folder] = config.parent.glob("stored/extract/*")
    for name in ("all", "late"):
        date = int(next(folder.glob(f"done/{name}/*")).name.partition("-")[2])
        os.utime(config.parent / f"videos/{name}.mp4", ns=(date, date))
    settings = load_config(config)
    if not moved:
        folder.rename(
            extracted.format_1_folder(
                settings.output, settings.encoder.name, settings.corpus.video_folder, 2.0
            )
        )
    ray_paprika.extract(config)
    assert encoded == ["short"]


def test_an_output_keeps_the_earlier_default_encoder(config, encoded):
    assert load_config(config, ["encoder.name=null"]).encoder_name == DEFAULT_ENCODER
    for path in config.parent.glob("stored/extract/*/features/*"):
        np.savez(path, **dict(np.load(path)) | {"encoder": EARLIER_ENCODER})
    assert ray_paprika.extract(config, "encoder.name=null")["encoder"] == EARLIER_ENCODER
    assert not encoded
    shutil.rmtree(config.parent / "stored/extract")
    assert load_config(config, ["encoder.name=null"]).encoder_name == EARLIER_ENCODER


def test_clean_takes_only_its_intermediate_files(config):
    before = stored_files(config.parent / "stored")
    ray_paprika.clean(config, yes=True)
    gone = before.keys() - stored_files(config.parent / "stored").keys()
    assert {path.relative_to(config.parent).parts[1] for path in gone} == {"features", "match"}
