"""Labelling on real Ray."""

import json
import os
import shutil
import time

import networkx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import label_rows, paprika, shared

import ray_paprika
from ray_paprika.errors import UserError
from ray_paprika.pipeline import graph as graph_stage
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.runtime.streaming import stream
from ray_paprika.settings.load import load_config
from ray_paprika.simulation.corpus import demo_articles, simulate

pytestmark = pytest.mark.usefixtures("ray_session")


@pytest.mark.parametrize(("actors", "block", "shard", "pairs"), [(1, 1024, 10**5, 10**9), (2, 7, 150, 9000)])
def test_golden_case(tmp_path, monkeypatch, actors, block, shard, pairs):
    golden = shared("golden")
    monkeypatch.setattr(graph_stage, "PAIRS_PER_GROUP", pairs)
    layout = (
        f"resources.actors={actors}",
        f"resources.block_segments={block}",
        f"corpus.shard_segments={shard}",
    )
    result = ray_paprika.label(golden / "config.yaml", f"output={tmp_path}", *layout)

    expected = json.loads((golden / "expected_graph.json").read_text())
    assert pq.read_table(result["steps"])["node_id"].to_pylist() == expected["node_of_step"]
    edges = np.column_stack([column.to_numpy() for column in pq.read_table(result["edges"])])
    assert edges == pytest.approx(np.array(expected["edges"]), abs=1e-6)
    names = {
        (task["source"], task["task_id"]): task["name"] for task in pq.read_table(result["tasks"]).to_pylist()
    }
    rows = label_rows(result)
    for row in rows:
        del row["vsm"]
        for source in ("wikihow", "corpus"):
            row[f"vtm_{source}"] = [names[source, task] for task in row[f"vtm_{source}"]]
    lines = map(json.loads, (golden / "expected_labels.jsonl").read_text().splitlines())
    assert rows == sorted(lines, key=lambda row: (row["video_id"], row["segment"]))


def test_held_out_videos_never_enter_the_corpus(simulated):
    pipeline = Pipeline(load_config(simulated))
    labelled = {row["video_id"] for row in label_rows(pipeline.label_outputs())}
    assert len(labelled) == 36
    assert not labelled & pipeline.annotations["simulated"].held_out
    assert pipeline.statistics()["corpus/videos_held_out"] == 24


def test_a_change_redoes_what_depends_on_it_and_no_more(simulated):
    """The release's fault 7: its caches ignore settings."""
    base = Pipeline(load_config(simulated))
    same = Pipeline(load_config(simulated, ["resources.actors=1", "seed=5", "pretrain.epochs=1"]))
    hops = Pipeline(load_config(simulated, ["labels.hops=2"]))
    assert same.labels.folder == base.labels.folder != hops.labels.folder
    assert hops.graph.folder == base.graph.folder
    assert "nrl_out_2" in label_rows(hops.label_outputs())[0]
    edges = Pipeline(load_config(simulated, ["graph.min_transition=1"]))
    assert edges.matches.folder == base.matches.folder
    assert edges.graph.build().manifest.edges > base.graph.build().manifest.edges


def test_unreadable_files_are_all_listed_or_skipped_and_mended_ones_are_read(tmp_path):
    config = simulate(tmp_path, demo_articles(), videos=8, width=512, annotate=False)
    good, features = tmp_path / "features/video000000.npy", tmp_path / "features"
    (features / "empty.npy").touch()
    (features / "cut.npy").write_bytes(good.read_bytes()[:-9])
    np.save(features / "nan.npy", np.full((2, 512), np.nan))
    np.save(features / "wide.npy", np.ones((2, 1024)))

    def videos(*overrides):
        return (
            Pipeline(load_config(config, [f"output={tmp_path}/out", *overrides]))
            .features.build()
            .manifest.videos
        )

    listed = r"(?s)4 unreadable.*cut.npy: truncated.*empty.npy: the file is empty.*NaN.*1024, but 512"
    with pytest.raises(UserError, match=listed):
        videos()
    assert not (tmp_path / "out/match").exists()
    assert videos("corpus.skip_unreadable=true") == 8
    # Shards of one video, so that some hold nothing.
    skipping = f"output={tmp_path}/out", "corpus.skip_unreadable=true", "corpus.shard_segments=1"
    assert len({row["video_id"] for row in label_rows(ray_paprika.label(config, *skipping))}) == 8
    shutil.copy(good, features / "empty.npy")
    assert videos("corpus.skip_unreadable=true") == 9
    with pytest.raises(UserError, match="3 unreadable"):
        ray_paprika.check(config)


def test_features_of_two_encoders_are_refused_at_equal_width(tmp_path):
    config = simulate(tmp_path, demo_articles(), videos=2, width=8, annotate=False)
    for name in ("one", "two"):
        np.savez(tmp_path / f"features/{name}.npz", features=np.ones((2, 8)), encoder=name)
    with pytest.raises(UserError, match="different encoders"):
        ray_paprika.label(config, f"output={tmp_path}/out")


def test_background_node_videos_without_a_task_and_embedded_subtitles(tmp_path):
    config = simulate(tmp_path, demo_articles(), videos=12, noise=0.5, clips=3, annotate=False)
    steps = np.load(tmp_path / "steps.npy")
    (tmp_path / "features/untasked").mkdir()
    np.save(tmp_path / "features/untasked/video.npy", np.stack([0 * steps[0], 5 * steps[3]]))
    np.save(tmp_path / "features/untasked/text_mpnet.npy", np.stack([steps[4], 0 * steps[0]])[:, None])
    changes = [f"output={tmp_path}/out", "graph.background_score=10", "pretrain.objectives=ds"]
    changes.append(f"knowledge.dedup_embeddings={tmp_path}/steps.npy")
    blank, matched = label_rows(ray_paprika.label(config, *changes))[:2]
    assert blank["vnm"] == [ray_paprika.load_graph(config, *changes).knowledge.nodes]
    assert blank["vtm_wikihow"] == blank["nrl_out_1"] == []
    assert matched["vnm"][0] == 3
    assert 4 in matched["nrl_out_1"]
    assert matched["vtm_corpus"]
    assert (blank["ds"][0], matched["ds"]) == (4, [])

    np.save(tmp_path / "features/untasked/text_mpnet.npy", steps[:3])
    with pytest.raises(UserError, match="3 segments, but the video's features have 2"):
        ray_paprika.check(config, *changes)


def test_explain_and_graphml(simulated):
    result = ray_paprika.explain(simulated, "video000000", 0)
    assert result["explanation"]["vnm"][0]["name"] == "Fill the kettle with water"
    assert result["picture"].endswith("video000000-0.png")
    exported = ray_paprika.export_graph(simulated)
    opened = networkx.read_graphml(exported["graphml"], int)
    assert opened.is_directed()
    assert opened.edges[0, 1]["confidence"] == 1
    assert set(opened.edges) == set(ray_paprika.load_graph(simulated).to_networkx().edges)


def test_check_counts_what_labelling_finds(simulated):
    counts = ray_paprika.check(simulated)
    assert counts["segments"] == ray_paprika.label(simulated)["segments"]
    assert (counts["videos"], counts["videos_held_out"], counts["steps"]) == (36, 24, 45)


def test_a_mistake_exits_with_2_and_no_traceback(simulated):
    """The release's fault 7: its errors exit with 0."""
    done = paprika("label", simulated, "corpus.features=/no/such/folder", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "/no/such/folder does not exist" in done.stderr
    assert "Traceback" not in done.stderr


def test_two_long_items_go_to_two_actors(tmp_path):
    def work(item, block):
        (tmp_path / item).write_text(str(os.getpid()))
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)

    stream(load_config(None, []), "Waiting", ["a", "b"], lambda _: pa.table({"x": [1]}), lambda device: work)
    assert (tmp_path / "a").read_text() != (tmp_path / "b").read_text()
