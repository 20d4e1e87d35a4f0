"""The paper preset on real Ray, against the same labels computed in plain loops."""

import naive_labels
import numpy as np
import pyarrow.parquet as pq
import pytest
from support import label_rows

import ray_paprika
from ray_paprika.pipeline import graph as graph_stage

ARTICLES = {"Tea": 6, "Bread": 8, "Soup": 5, "Fence": 7}


def test_labels_and_edges_equal_the_naive_ones(ray_session, tmp_path, monkeypatch):
    random = np.random.default_rng(7)
    titles = [title for title, count in ARTICLES.items() for _ in range(count)]
    # Small whole numbers make every score exact, and ties common.
    steps = random.integers(-1, 2, (len(titles), 24)).astype(np.float32)
    steps[[9, 15, 16]] = steps[2], steps[2], steps[7]  # steps that articles share
    videos, tasks = {}, {}
    for number in range(100):
        title = list(ARTICLES)[number % 4]
        shown = np.repeat(steps[np.equal(titles, title)], 2, axis=0)[: random.integers(1, 17)]
        videos[f"v{number}"] = shown + random.integers(-1, 2, shown.shape)
        if number % 7:
            tasks[f"v{number}"] = f"{title} {number % 3}"
    (tmp_path / "features").mkdir()
    for name, features in videos.items():
        np.save(tmp_path / f"features/{name}.npy", features)
    np.save(tmp_path / "steps.npy", steps)
    (tmp_path / "articles.csv").write_text(
        "task,step\n" + "".join(f"{t},step {n}\n" for n, t in enumerate(titles))
    )
    (tmp_path / "tasks.csv").write_text("video_id,task\n" + "".join(f"{v},{t}\n" for v, t in tasks.items()))
    (tmp_path / "config.yaml").write_text(
        "preset: paper\noutput: out\nlabels: {hops: 3}\n"
        "knowledge: {articles: articles.csv, embeddings: steps.npy}\n"
        "corpus: {features: features, tasks: tasks.csv, shard_segments: 200}"
    )
    monkeypatch.setattr(graph_stage, "PAIRS_PER_GROUP", 500)  # several groups and slices
    result = ray_paprika.label(tmp_path / "config.yaml")

    nodes, edges, rows = naive_labels.label(titles, steps, videos, tasks, hops=3)
    assert sum(confidence < 1 for confidence in edges.values()) > 5
    assert pq.read_table(result["steps"])["node_id"].to_pylist() == nodes
    found = {(e["source"], e["target"]): e["confidence"] for e in pq.read_table(result["edges"]).to_pylist()}
    assert found == pytest.approx(edges)
    assert label_rows(result) == rows
