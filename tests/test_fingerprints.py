"""Every setting changes exactly the stages that it should. Nothing is run."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
import yaml

from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.settings.load import flatten, load_config
from ray_paprika.simulation.corpus import demo_articles, simulate
from ray_paprika.store.inventory import with_inputs

TRAINED, RAW, UNTRAINED = {"pretrained heads"}, {"raw heads"}, {"untrained heads"}
HEADS = TRAINED | RAW | UNTRAINED
PRETRAIN = {"pretrain"} | TRAINED
START = {"untrained"} | UNTRAINED | PRETRAIN
LABELS = {"labels"} | PRETRAIN
SUBTITLES = {"subtitles"} | LABELS
GRAPH = {"graph"} | LABELS
MATCH = {"match", "order", "examples"} | GRAPH
TASKS = {"tasks"} | MATCH
KNOWLEDGE = {"knowledge"} | MATCH | SUBTITLES | START
CORPUS = {"corpus features"} | TASKS | SUBTITLES | START
BENCHMARK = {"benchmark", "agreement"} | HEADS
SPLITS = BENCHMARK | CORPUS | {"held-out features"}
FEATURES = SPLITS | {"benchmark features"}
EDITED = object()  # stands for a copy of the file or folder with other content

# For each setting, another value and the stages that it changes.
EFFECTS = {
    "output": ("elsewhere", set()),
    "preset": ("paper", MATCH | START | HEADS),
    "seed": (1, START | HEADS),
    "knowledge.articles": (EDITED, KNOWLEDGE),
    "knowledge.titles": (EDITED, KNOWLEDGE),
    "knowledge.embeddings": (EDITED, KNOWLEDGE),
    "knowledge.dedup_embeddings": ("steps.npy", KNOWLEDGE),
    "knowledge.trust_embeddings": (True, set()),
    "knowledge.file_order": ("natural", KNOWLEDGE),
    "knowledge.text_model": ("other", KNOWLEDGE),
    "encoder.name": ("other", KNOWLEDGE),
    "encoder.batch_size": (1, set()),
    "corpus.features": (EDITED, CORPUS),
    "corpus.video_folder": ({"corpus.features": None, "corpus.video_folder": "videos"}, CORPUS | KNOWLEDGE),
    "corpus.segment_seconds": (5, FEATURES),
    "corpus.row_seconds": (1, FEATURES),
    "corpus.shard_segments": (7, FEATURES),
    "corpus.videos": (["video000000"], CORPUS),
    "corpus.tasks": (EDITED, TASKS),
    "corpus.task_names": ("titles.txt", TASKS),
    "corpus.annotations": ("annotations.csv", TASKS),
    "corpus.annotation_fps": (
        {"corpus.annotations": "annotations.csv", "corpus.annotation_fps": 25},
        TASKS,
    ),
    "corpus.trust_times": (True, TASKS),
    "corpus.subtitles": (EDITED, SUBTITLES),
    "corpus.subtitle_language": ("de", SUBTITLES),
    "corpus.skip_unreadable": (True, set()),
    "benchmarks.b.features": (EDITED, FEATURES),
    "benchmarks.b.video_folder": (
        {"benchmarks.b.features": None, "benchmarks.b.video_folder": "videos"},
        FEATURES | KNOWLEDGE,
    ),
    "benchmarks.b.segment_seconds": (5, FEATURES),
    "benchmarks.b.row_seconds": (1, FEATURES),
    "benchmarks.b.annotations": (EDITED, BENCHMARK),
    "benchmarks.b.annotation_fps": (25, BENCHMARK),
    "benchmarks.b.trust_times": (True, {"agreement"}),
    "benchmarks.b.format": (
        {"benchmarks.b.format": "coin", "benchmarks.b.annotations": "coin.json"},
        FEATURES,
    ),
    "benchmarks.b.validation_share": (0.4, SPLITS),
    "benchmarks.b.test_share": (0.4, SPLITS),
    "benchmarks.b.split_seed": (1, SPLITS),
    "graph.merge_distance": (0.2, KNOWLEDGE),
    "graph.linkage": ("average", KNOWLEDGE),
    "graph.max_node_steps": (9, KNOWLEDGE),
    "graph.match_threshold": (5, MATCH),
    "graph.matches_per_segment": (2, MATCH),
    "graph.min_transition": (5, GRAPH),
    "graph.background_score": (5, GRAPH),
    "labels.source": ("matched", MATCH),
    "labels.nodes": (2, MATCH),
    "labels.steps": (2, MATCH | SUBTITLES),
    "labels.tasks": (2, GRAPH),
    "labels.task_nodes": (2, GRAPH),
    "labels.hops": (2, LABELS),
    "labels.first_hop": (2, LABELS),
    "labels.later_hops": (2, LABELS),
    "pretrain.adapter": ("paper", START),
    "pretrain.hidden": (7, START),
    "pretrain.bottleneck": (7, START),
    "pretrain.start_from": ("adapter", START),
    "pretrain.checkpoint": ("adapter", START),
    "pretrain.objectives": (["vnm"], PRETRAIN),
    "pretrain.weights": ({"pretrain.weights": {"vnm": 2}}, PRETRAIN),
    "pretrain.heads": ("paper", PRETRAIN),
    "pretrain.optimizer": ("adam", PRETRAIN),
    "pretrain.schedule": ("constant", PRETRAIN),
    "pretrain.keep": ("best", PRETRAIN),
    "pretrain.epochs": (7, PRETRAIN),
    "pretrain.workers": (2, set()),
    "evaluate.tasks": (["step_recognition"], set()),
    "evaluate.heads": (["mlp"], set()),
    "evaluate.transfer": ("graph", HEADS),
    "predict.tasks": ("tasks.csv", set()),
    "tracking.uri": ("sqlite:///other.db", set()),
    "resources.cpus": (1, set()),
    "resources.actors": (1, set()),
    "resources.per_gpu": (1, set()),
    "resources.actor_device": ("cpu", set()),
    "resources.train_device": ("cpu", set()),
}
# The other numbers, switches and names of these sections.
SECTIONS = {"pretrain": PRETRAIN, "evaluate": HEADS, "predict": set(), "tracking": set(), "resources": set()}
SETTINGS = flatten(load_config(None, {"benchmarks.b.annotations": "a"}).model_dump(exclude={"plan"}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    tree = yaml.safe_load(simulate(folder, demo_articles(), videos=30, width=8).read_text())
    tree["benchmarks"] = {"b": {"annotations": "annotations.csv", "features": "features"}}
    tree["corpus"]["subtitles"] = "said"
    (folder / "config.yaml").write_text(yaml.safe_dump(tree | {"output": "out"}))
    rows = [row.rpartition(",")[0] for row in (folder / "annotations.csv").read_text().splitlines()]
    (folder / "annotations.csv").write_text("\n".join(rows))  # the splits are drawn
    coin = {f"video00000{number}": {"class": "a", "annotation": []} for number in range(5)}
    (folder / "coin.json").write_text(json.dumps({"database": coin}))
    for name in ("said", "videos", "adapter"):
        (folder / name).mkdir()
    for number in range(30):
        for name in ("said/{}.en.srt", "said/{}.de.srt", "videos/{}.mp4"):
            (folder / name.format(f"video{number:06d}")).write_text(f"{name}{number}")
    return folder


def edited(path, place):
    copy = place / path.name
    shutil.copytree(path, copy) if path.is_dir() else shutil.copy(path, copy)
    for file in copy.iterdir() if path.is_dir() else [copy]:
        if file.suffix == ".npy":
            np.save(file, np.load(file) + 1)
        else:
            file.write_text(file.read_text().replace(",0.0,", ",0.1,") + "\n")
    return copy


def fingerprints(config):
    found = defaultdict(set)
    for stage in with_inputs(Pipeline(config).final_stages()):
        if stage.name == "features":
            owner = {"corpus": "corpus", "b": "benchmark"}.get(stage.selection.name, "held-out")
            found[f"{owner} features"].add(stage.fingerprint)
        elif stage.name == "evaluate":
            found[f"{stage.features} heads"] |= {stage.fingerprint, stage.trained.fingerprint}
        elif stage.name != "heads":
            found[stage.name].add(stage.fingerprint)
    return found


@pytest.fixture(scope="module")
def before(folder):
    return fingerprints(load_config(folder / "config.yaml"))


@pytest.mark.parametrize("key", sorted(SETTINGS.keys() | EFFECTS.keys()))
def test_a_setting_changes_exactly_its_stages(folder, before, key, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    if key in EFFECTS:
        value, expected = EFFECTS[key]
    else:
        usual, expected = SETTINGS[key], SECTIONS[key.partition(".")[0]]
        value = (
            not usual if isinstance(usual, bool) else usual * 2 if isinstance(usual, int | str) else usual / 2
        )
    if value is EDITED:
        value = edited(folder / flatten(load_config("config.yaml").model_dump())[key], tmp_path)
    after = fingerprints(load_config("config.yaml", value if isinstance(value, dict) else {key: value}))
    assert {name for name in after if after[name] - before[name]} == expected
    assert {path.name for path in (folder / "out").iterdir()} == {"digests"}
