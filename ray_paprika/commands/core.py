"""The commands as plain functions. Each returns what `--json` prints.

`config` is the path of a settings file, and each override is a string such as `"labels.hops=2"`.
"""

import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray_paprika.commands.checking import check as check_inputs
from ray_paprika.errors import UserError
from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.pipeline import sources
from ray_paprika.pipeline.ingest import report_unreadable
from ray_paprika.pipeline.named_features import extract_by_name
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.readers.listing import find_files
from ray_paprika.readers.naming import FEATURE_SUFFIXES, VIDEO_SUFFIXES
from ray_paprika.reports import explanation
from ray_paprika.runtime.failures import explained
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.load import load_config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.sweeps.runner import SweepRunner
from ray_paprika.tracking.dashboard import serve
from ray_paprika.tracking.location import Store
from ray_paprika.tracking.run_report import tracked

PathLike = str | os.PathLike[str]
Result = dict[str, Any]
DEMO_OUTPUT = "paprika-demo"
DEMO_VIDEOS, DEMO_NOISE, DEMO_UNWRITTEN = 180, 2.5, 1.0


def demo(*overrides: str) -> Result:
    """Run everything on a small simulated corpus."""
    from ray_paprika.simulation.corpus import demo_articles, simulate

    overrides = (f"output={DEMO_OUTPUT}", *overrides)
    output = load_config(None, overrides).output
    folder = Path(output if storage.is_local(output) else DEMO_OUTPUT, "data").absolute()
    if not (folder / "config.yaml").exists():
        config = simulate(folder, demo_articles(), DEMO_VIDEOS, noise=DEMO_NOISE, unwritten=DEMO_UNWRITTEN)
        config.write_text(f"output: ..\n{config.read_text()}")
    return run(folder / "config.yaml", *overrides) | {"config": str(folder / "config.yaml")}


def check(config: PathLike, *overrides: str) -> Result:
    """Validate all inputs without starting Ray; count them; estimate disk and memory."""
    return check_inputs(load_config(config, overrides))


@explained()
def extract(config: PathLike, *overrides: str) -> Result:
    """Encode the video files of the corpus and the benchmarks."""
    settings = load_config(config, overrides)
    named = {"corpus": settings.corpus, **settings.benchmarks}
    selections = [sources.select_all(name, source) for name, source in named.items() if source.video_folder]
    if not selections:
        raise UserError("Set corpus.video_folder to your videos.")
    folders, done, problems = zip(*(extract_by_name(settings, each) for each in selections), strict=True)
    report_unreadable(settings, sorted(set().union(*problems)), settings.output)
    return {"videos": len(set().union(*done)), "encoder": settings.encoder_name, "features": folders[0]}


@explained()
def load_graph(config: PathLike, *overrides: str) -> ProceduralGraph:
    """The graph; `.to_networkx()` gives it as a DiGraph, and `.preconditions` says which order matters."""
    pipeline = _pipeline(config, overrides)
    graph = pipeline.graph.build().load()
    return dataclasses.replace(graph, preconditions=pipeline.order.build().preconditions())


@explained()
def export_graph(config: PathLike, *overrides: str) -> Result:
    """Write the graph and the preconditions. Without a corpus the graph holds the articles' edges only."""
    pipeline = _pipeline(config, overrides)
    graph, preconditions = pipeline.graph.build().load(), pipeline.order.build().preconditions()
    files = {
        "graphml": pipeline.graph / "graph.graphml",
        "largest_nodes": pipeline.graph / "largest_nodes.csv",
        "preconditions": pipeline.order / "preconditions.csv",
        "preconditions_graphml": pipeline.order / "preconditions.graphml",
    }
    storage.write_bytes(files["graphml"], explanation.graphml(graph))
    storage.write_bytes(files["largest_nodes"], explanation.largest_nodes(graph))
    storage.write_bytes(files["preconditions"], explanation.preconditions_csv(preconditions))
    storage.write_bytes(files["preconditions_graphml"], explanation.graphml(preconditions))
    return {"statistics": graph.statistics()} | pipeline.graph_outputs() | files


@explained()
def label(config: PathLike, *overrides: str) -> Result:
    """Build the graph and label every segment of the corpus."""
    return _pipeline(config, overrides).label_outputs()


@explained()
def pretrain(config: PathLike, *overrides: str) -> Result:
    """Train the adapter on the labels."""
    return tracked(_pipeline(config, overrides), evaluate=False)


@explained()
def evaluate(config: PathLike, *overrides: str) -> Result:
    """Compare raw and pretrained features on the benchmarks."""
    pipeline = _pipeline(config, overrides)
    pipeline.require_benchmarks()
    return tracked(pipeline, evaluate=True)


@explained()
def run(config: PathLike, *overrides: str) -> Result:
    """Label, pretrain and, if there are benchmarks, evaluate."""
    pipeline = _pipeline(config, overrides)
    return tracked(pipeline, evaluate=bool(pipeline.config.benchmarks))


@explained()
def sweep(config: PathLike, sweep: PathLike, *overrides: str) -> Result:
    """Run the trials of a sweep file in Ray Tune."""
    with contextlib.redirect_stdout(sys.stderr):  # Tune prints, however quiet it is told to be
        return SweepRunner(resolve_path(config), resolve_path(sweep), overrides).run()


@explained()
def explain(config: PathLike, video: str, segment: int, *overrides: str) -> Result:
    """A corpus segment's labels in words, and a picture of its part of the graph."""
    from ray_paprika.reports.label_picture import label_picture

    pipeline = _pipeline(config, overrides)
    is_listed = pipeline.corpus.files.has_id_in([video]).any()  # a slip should not wait for the labels
    labels = pipeline.labels.build().of_video(video) if is_listed else []
    if not labels:
        raise UserError(
            f"{video!r} is not a corpus video; those held out for validation or test have no labels. "
            f"Try {pipeline.corpus.files[0].id!r}, or `paprika predict` for any other video."
        )
    graph = pipeline.graph.load()
    if not 0 <= segment < len(labels):
        raise UserError(
            f"Video {video!r} has {len(labels)} segments, numbered from 0; there is no {segment}."
        )
    picture = f"{pipeline.config.output}/explain/{fingerprint(pipeline.labels)}/{video}-{segment}.png"
    facts = pipeline.label_review.segment(video, segment, graph.knowledge)
    storage.write_bytes(picture, label_picture(graph, facts))
    words = explanation.in_words(graph, labels[segment])
    known = {"start": facts.start, "end": facts.end, "task": facts.task, "true_steps": facts.true_steps}
    return {"video_id": video, "segment": segment, **known, "explanation": words, "picture": picture}


@explained()
def predict(config: PathLike, videos: PathLike, *overrides: str) -> Result:
    """The task, the timeline of steps and the likely next steps of unseen videos. Starts no Ray."""
    from ray_paprika.pipeline.predict import predict_files

    return predict_files(load_config(config, overrides), resolve_path(videos))


@explained()
def encode(config: PathLike, videos: PathLike, *overrides: str) -> Result:
    """The trained adapter's features of a file or a folder, of features or of videos."""
    from ray_paprika.pipeline.encode import encode_files

    pipeline, path = _pipeline(config, overrides), resolve_path(videos)
    files = find_files(path, FEATURE_SUFFIXES + VIDEO_SUFFIXES)  # a slip should not wait for the training
    if not pipeline.config.pretrain.checkpoint and not pipeline.model.finished:
        tracked(pipeline, evaluate=False)
    return encode_files(pipeline.knowledge, pipeline.model.build(), path, files)


@explained()
def search(config: PathLike, text: str, *overrides: str, hits: int = 10) -> Result:
    """The corpus's best moments for a step's name, or for any phrase."""
    from ray_paprika.pipeline.search import search_corpus

    return search_corpus(_pipeline(config, overrides), text, hits)


def status(config: PathLike, *overrides: str) -> Result:
    """What is stored, how large and from which settings; and what a run would do, and why."""
    from ray_paprika.commands.status import status

    return status(load_config(config, overrides))


def clean(
    config: PathLike,
    *overrides: str,
    yes: bool | Callable[[Result], bool] = False,
    extracted: bool = False,
    models: bool = False,
) -> Result:
    """List what these settings do not use. `yes` deletes it; it may be a function of that list."""
    from ray_paprika.commands.cleaning import clean

    confirm = yes if callable(yes) else lambda _: yes
    return clean(load_config(config, overrides), confirm, extracted=extracted, models=models)


def ui(where: PathLike | None = None, *overrides: str, port: int = 5000, browser: bool = True) -> None:
    """Serve the MLflow dashboard of a config file or an output folder."""
    if where and re.match(r"[a-z_.]+=", str(where)) and not os.path.exists(where):
        where, overrides = None, (str(where), *overrides)
    if where and str(where).endswith((".yaml", ".yml")):
        settings = load_config(where, overrides)
    else:
        usual = load_config().output
        settings = load_config(
            None, {"output": where or (usual if os.path.exists(usual) else DEMO_OUTPUT)}, overrides
        )
    serve(Store.of(settings), settings.tracking.experiment, port, browser)


def _pipeline(config: PathLike, overrides: tuple[str, ...]) -> Pipeline:
    return Pipeline(load_config(config, overrides))
