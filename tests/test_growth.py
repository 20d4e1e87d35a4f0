"""A corpus that grows, shrinks, moves or hides copies of test videos."""

import json
import os
import shutil
import unicodedata

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import colour_clip, label_rows, stored_files

import ray_paprika
from ray_paprika.errors import UserError
from ray_paprika.pipeline import extract
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.readers import copies, large_json
from ray_paprika.settings.load import load_config

pytestmark = pytest.mark.usefixtures("in_place")
RED, GREEN, BLUE = 255 * np.eye(3, dtype=np.uint8)


def pipeline(config, *overrides):
    return Pipeline(load_config(config, overrides))


def assert_equals_a_fresh_run(config, *overrides):
    grown = ray_paprika.label(config, *overrides)
    fresh = ray_paprika.label(config, *overrides, f"output={config.parent}/fresh")
    assert label_rows(grown) == label_rows(fresh)
    edges = [np.column_stack(pq.read_table(result["edges"]).columns) for result in (grown, fresh)]
    assert edges[0] == pytest.approx(edges[1], abs=1e-12)
    shutil.rmtree(config.parent / "fresh")


def test_only_new_and_changed_videos_are_stored_and_matched(project):
    features, pool = project.parent / "features", project.parent / "out/pool"
    for name in ("video000030.npy", "video000031.npy"):
        (features / name).rename(project.parent / name)
    scale = pipeline(project).labels.build().matches.manifest.score_scale
    before = stored_files(pool)

    for name in ("video000030.npy", "video000031.npy"):
        (project.parent / name).rename(features / name)
    np.save(features / "video000001.npy", np.load(features / "video000001.npy")[:-2])
    (features / "video000002.npy").unlink()
    assert_equals_a_fresh_run(project)

    assert pipeline(project).matches.manifest.score_scale != scale
    assert before.items() <= stored_files(pool).items()
    added = stored_files(pool).keys() - before.keys()
    [index] = [path for path in added if path.name.endswith(".videos.parquet")]
    assert sorted(pq.read_table(index)["video_id"].to_pylist()) == [
        "video000001",
        "video000030",
        "video000031",
    ]
    assert sum("high_scores" in pq.read_schema(path).names for path in added) == 1


def test_videos_come_in_one_order_and_pair_with_their_labels_however_the_pool_grew(project):
    some = ",".join(f"video{number:06d}" for number in range(0, 18, 2))
    ray_paprika.label(project, f"corpus.videos={some}")
    (project.parent / "features/video000004.npy").unlink()
    grown, fresh = pipeline(project), pipeline(project, f"output={project.parent}/fresh")
    videos = list(grown.features.build().videos())
    assert [video.id for video in videos] == [video.id for video in fresh.features.build().videos()]
    for video in videos:
        assert np.array_equal(video.features, np.load(project.parent / f"features/{video.id}.npy"))
    for rows, features, labels in grown.labels.build().training_shards():
        stored, labelled = (pq.read_table(path)["video_id"].to_pylist() for path in (features, labels))
        assert [name for name in stored if name != "video000004"] == labelled
        assert len(labelled) == rows


def test_touching_files_and_editing_an_article_store_no_features_again(project):
    result = ray_paprika.label(project)
    for path in project.parent.glob("features/*"):
        os.utime(path, (1, 1))
    assert ray_paprika.label(project) == result
    before = pipeline(project).features.folder
    articles = project.parent / "articles.json"
    articles.write_text(articles.read_text().replace("kettle", "pot"))
    assert pipeline(project).features.folder == before
    assert pipeline(project).labels.folder not in result["labels"]


@pytest.mark.parametrize("move", [shutil.move, lambda a, b: shutil.copytree(a, b, copy_function=shutil.copy)])
def test_a_moved_or_copied_project_goes_on(project, tmp_path, move):
    rows = label_rows(ray_paprika.label(project))
    place = tmp_path / "50% a=b? c%20d"
    move(project.parent, place)
    before, left = stored_files(place / "out"), stored_files(project.parent)
    assert label_rows(ray_paprika.label(place / "config.yaml")) == rows
    changed = {path for path, _ in stored_files(place / "out").items() - before.items()}
    assert {path.parent.name for path in changed} <= {"digests"}
    assert len(label_rows(ray_paprika.label(place / "config.yaml", "labels.nodes=2"))) == len(rows)
    assert stored_files(project.parent) == left


def test_copies_of_held_out_videos_never_enter_the_corpus(project):
    folder, notes = project.parent / "features", project.parent / "annotations.csv"
    notes.write_text(notes.read_text().replace("video000027", "café"))
    shutil.copytree(folder, project.parent / "own")
    (project.parent / "own/video000027.npy").rename(project.parent / "own/café.npy")
    (folder / "video000027.npy").unlink()
    shutil.copy(folder / "video000024.npy", folder / "same file.npy")
    np.savez(folder / "half.npz", np.load(folder / "video000025.npy").astype(np.float16))
    torch.save(torch.tensor(np.load(folder / "video000018.npy")).bfloat16(), folder / "brain.pt")
    np.save(folder / unicodedata.normalize("NFD", "café.npy"), np.load(folder / "video000000.npy"))
    np.save(folder / "backwards.npy", np.load(folder / "video000026.npy")[::-1])
    shutil.copy(folder / "video000000.npy", folder / "of training.npy")
    own = f"benchmarks.simulated.features={project.parent}/own"

    labelled = {row["video_id"] for row in label_rows(ray_paprika.label(project, own))}
    assert {name for name in labelled if not name.startswith("video")} == {"backwards", "of training"}
    assert pipeline(project, own).statistics()["corpus/videos_held_out"] == 12 + 3
    assert ray_paprika.check(project, own)["videos_held_out"] == 12 + 3


@given(st.integers(0, 2**32 - 1), st.integers(1, 60), st.sampled_from([0, 3]))
def test_signatures_tell_rounding_from_another_video(seed, length, shared_part):
    random = np.random.default_rng(seed)
    video, other = (random.standard_normal((2, length, 32)) + shared_part).astype(np.float32)
    rounded = torch.tensor(video).bfloat16().float().numpy()
    signatures = np.array([copies.signature(each) for each in (rounded, other)])
    assert copies.are_copies(signatures, copies.signature(video)[None]).tolist() == [True, False]


def test_annotations_lead_the_decoder_and_change_no_matches(project):
    plain = label_rows(ray_paprika.label(project))
    assert all(row["vnm"] and len(row["vnm"]) == 1 and 0 < row["chance"] <= 1.001 for row in plain)
    before = stored_files(project.parent / "out/pool")
    steps = pq.read_table(pipeline(project).knowledge / "steps.parquet").to_pylist()
    task, last = steps[0]["task"], max(n for n, step in enumerate(steps) if step["article"] == 0)
    table = project.parent / "true.csv"
    rows = f'video,task,step,start,end\nvideo000000,{task},"{steps[last]["headline"]}",0,9\n'
    rows += f'video000000,{task},"{steps[0]["headline"]}",100,150\n'
    table.write_text(f"{rows}video000024,{task},a test video's rows are never read,0,9\n")

    led = label_rows(ray_paprika.label(project, f"corpus.annotations={table}"))
    assert (plain[0]["step"], led[0]["step"], led[0]["vnm"]) == (0, last, [steps[last]["node_id"]])
    [added] = stored_files(project.parent / "out/pool").keys() - before.keys()
    assert "step" in pq.read_schema(added).names
    assert pipeline(
        project, f"corpus.annotations={table}", "corpus.tasks=null"
    ).tasks.build().manifest.names == [task]
    table.write_text(rows.replace(steps[0]["headline"], "Juggle"))
    with pytest.raises(UserError, match="video000000: 'Juggle' is not a step of"):
        ray_paprika.label(project, f"corpus.annotations={table}")


def test_a_video_is_extracted_once_whatever_its_name_date_or_use(tmp_path, monkeypatch):
    videos, config = tmp_path / "videos", tmp_path / "config.yaml"
    videos.mkdir()
    for name, colours in {"a": [RED, GREEN], "b": [GREEN, BLUE], "c": [RED, GREEN, BLUE]}.items():
        colour_clip(videos / f"{name}.mp4", colours)
    (tmp_path / "paint.md").write_text("1. Paint it red\n2. Paint it green\n3. Paint it blue")
    np.save(tmp_path / "wording.npy", np.eye(3))
    config.write_text(
        "output: out\nencoder: {name: 'colour_encoder:ColourEncoder'}\n"
        "knowledge: {articles: paint.md, dedup_embeddings: wording.npy}\n"
        "corpus: {video_folder: videos, segment_seconds: 2}"
    )
    extracted, store = [], extract.Extractor._store
    monkeypatch.setattr(extract.Extractor, "_store", lambda *a: (extracted.append(a[1].id), store(*a)))
    ray_paprika.predict(config, videos / "a.mp4")
    ray_paprika.label(config)
    ray_paprika.predict(config, videos)
    folder = ray_paprika.extract(config)["features"]
    (videos / "a.mp4").rename(videos / "renamed.mp4")
    os.utime(videos / "b.mp4", (1, 1))
    assert ray_paprika.label(config, "corpus.shard_segments=1")["segments"] == 7
    assert sorted(extracted) == ["a", "b", "c"]

    colour_clip(videos / "b.mp4", [BLUE])
    os.truncate(f"{folder}/c.npz", 100)
    assert ray_paprika.extract(config)["features"] == folder
    assert sorted(extracted[3:]) == ["b", "c"]
    found = {name: np.load(f"{folder}/{name}")["features"].argmax(1).tolist() for name in os.listdir(folder)}
    assert found == {"renamed.npz": [0, 1], "b.npz": [2], "c.npz": [0, 1, 2]}


def test_one_file_of_subtitles_gives_the_labels_of_a_folder(project, monkeypatch):
    from ray_paprika.encoders import text_encoder

    steps = np.load(project.parent / "steps.npy")
    monkeypatch.setattr(
        text_encoder, "TextEncoder", lambda *_: lambda texts: steps[[int(t.split()[0]) for t in texts]]
    )
    cues = {f"video{n:06d}": {"start": [1, 100], "end": [2, 101], "text": [f"{n}", np.nan]} for n in range(9)}
    (project.parent / "caption.json").write_text(json.dumps(cues))
    (project.parent / "said").mkdir()
    for name, fields in cues.items():
        (project.parent / f"said/{name}.json").write_text(json.dumps(fields))
    wording = f"knowledge.dedup_embeddings={project.parent}/steps.npy"
    whole, apart = (
        label_rows(ray_paprika.label(project, wording, f"corpus.subtitles={project.parent / name}"))
        for name in ("caption.json", "said")
    )
    assert whole == apart
    spoken = {row["video_id"]: row["ds"] for row in whole if row["ds"]}
    assert spoken.keys() == cues.keys()
    assert all(int(name[-1]) in nearest for name, nearest in spoken.items())


@given(
    st.dictionaries(st.text(), st.dictionaries(st.text(), st.lists(st.text() | st.integers(), max_size=3))),
    st.sampled_from([None, 1]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_large_json_is_read_in_pieces(tmp_path_factory, members, indent, encoding):
    path, text = tmp_path_factory.getbasetemp() / "large.json", json.dumps(members, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large_json, "CHUNK", 7)
        path.write_text(text, encoding)
        assert dict(large_json.members(str(path))) == members
        path.write_text(text[:-1], encoding)
        with pytest.raises(UserError, match="not one JSON object"):
            list(large_json.members(str(path)))
