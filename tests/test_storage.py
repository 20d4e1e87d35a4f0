"""Damage, a full disk, `status` and `clean`."""

import os
import shutil
from pathlib import Path

import pytest
from support import label_rows, stored_files
from typer.testing import CliRunner

import ray_paprika
from ray_paprika.cli.main import app
from ray_paprika.errors import UserError
from ray_paprika.store import drafts, storage
from ray_paprika.store.locks import exclusive

pytestmark = pytest.mark.usefixtures("in_place")
LABELLING = ("knowledge", "features", "tasks", "match", "graph", "labels")


def would_run(config, *overrides):
    rows = ray_paprika.status(config, *overrides)["stages"]
    return {row["stage"]: row["why"] for row in rows if row["would_run"] and row["stage"] in LABELLING}


def one_file_of_each_kind(output):
    paths = sorted(stored_files(output))
    return {
        (path.parent, path.suffixes[0] if len(path.name) > 22 else path.name): path for path in paths
    }.values()


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, path.stat().st_size // 2)])
def test_a_missing_or_cut_file_is_made_again(project, harm):
    rows = label_rows(ray_paprika.label(project))
    for path in one_file_of_each_kind(project.parent / "out"):
        size = path.stat().st_size
        harm(path)
        assert label_rows(ray_paprika.label(project)) == rows, path
        assert path.stat().st_size == size


def test_a_lost_shard_of_a_grown_pool_leaves_no_label_misplaced(project):
    ray_paprika.label(project, "corpus.videos=video000000,video000001,video000002")
    rows = label_rows(ray_paprika.label(project))
    shutil.rmtree(project.parent / "out/pool/features")
    assert label_rows(ray_paprika.label(project)) == rows


def test_a_file_with_wrong_bytes_is_named_with_its_cure(project):
    rows = label_rows(ray_paprika.label(project))
    path = max(project.parent.glob("out/pool/features/*/*[!s].parquet"), key=os.path.getmtime)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"wrong")
    with pytest.raises(UserError, match=f"{path.name} is damaged.*Delete it"):
        ray_paprika.label(project, "labels.nodes=2")
    path.unlink()
    ray_paprika.label(project, "labels.nodes=2")
    assert label_rows(ray_paprika.label(project)) == rows


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_line_and_leaves_no_draft(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "new_name", lambda: ".draft")
    (tmp_path / ".draft").symlink_to("/dev/full")
    with pytest.raises(UserError, match=r"^The disk that holds .* is full.*goes on from here\.$"):
        storage.write_bytes(f"{tmp_path}/file", b"data")
    assert not list(tmp_path.iterdir())


def test_status_says_what_would_run_and_why(project):
    assert set(would_run(project).values()) == {"it has not run yet"}
    assert {path.parent.name for path in stored_files(project.parent / "out")} == {"digests"}
    result = ray_paprika.label(project)
    assert would_run(project).keys() == {"features"}  # the benchmark's
    assert would_run(project, "labels.hops=2")["labels"] == "labels.hops: 1 → 2"
    assert would_run(project, "graph.min_transition=5")["labels"] == "graph changed"
    os.remove(result["edges"])
    assert would_run(project)["graph"].endswith("edges.parquet is missing or cut")

    status = ray_paprika.status(project, "labels.hops=2")
    [labels] = [row for row in status["stored"] if row["stage"] == "labels"]
    assert (labels["use"], labels["settings"]["labels.hops"]) == ("unused", 1)
    assert status["bytes"] == sum(path.stat().st_size for path in stored_files(project.parent / "out"))
    assert "labels.hops: 1 → 2" in CliRunner().invoke(app, ["status", str(project), "labels.hops=2"]).output


def test_clean_shows_first_and_deletes_only_what_is_unused(project):
    output = project.parent / "out"
    project.write_text(project.read_text().partition("benchmarks:")[0])
    ray_paprika.label(project, "labels.nodes=2", "corpus.shard_segments=99")
    other = ray_paprika.label(project, "labels.source=matched", "graph.matches_per_segment=2")
    result = ray_paprika.label(project)
    kept = ["mlflow.db", "notes/0123456789abcdef/mine.txt", "extracted/0123456789abcdef/video.npz"]
    for name in kept:
        storage.write_bytes(str(output / name), b"precious")
    before = stored_files(output)

    shown = CliRunner().invoke(app, ["clean", str(project)]).output
    assert "pool/features" in shown and "Nothing was deleted" in shown
    with exclusive(f"{Path(other['labels']).parent}/.lock"), pytest.raises(UserError, match="Another run"):
        ray_paprika.clean(project, yes=True)
    assert stored_files(output) == before

    size = sum(path.stat().st_size for path in before)
    freed = ray_paprika.clean(project, yes=True)["bytes"]
    left = stored_files(output)
    assert freed == size - sum(path.stat().st_size for path in left) > size / 2
    assert not os.path.exists(other["labels"])
    assert all((output / name).exists() for name in kept)
    assert ray_paprika.label(project) == result
    assert stored_files(output) == left
    assert not ray_paprika.clean(project)["unused"]
    ray_paprika.clean(project, yes=True, extracted=True)
    assert [(output / name).exists() for name in kept] == [True, True, False]


def test_clean_keeps_the_shards_that_a_grown_corpus_will_use(project):
    ray_paprika.label(project)
    before = stored_files(project.parent / "out/pool")
    (project.parent / "features/video000000.npy").unlink()
    ray_paprika.clean(project, yes=True)
    assert stored_files(project.parent / "out/pool") == before
