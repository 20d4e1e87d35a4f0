"""The GPU paths, each beside its baseline on the same machine."""

import os
import shutil
import statistics
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.extraction import SEGMENTS, write_video
from benchmarks.harness import REAL_DATA, corpus, median_seconds, paprika, report
from benchmarks.plain import PlainPretraining
from benchmarks.training import SPEED, WAITING, pretrain
from ray_paprika.encoders.video_encoders import load_encoder
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pretraining.batches import on_device
from ray_paprika.pretraining.loop import Job, Model, Trainer
from ray_paprika.readers.video import read_clips
from ray_paprika.settings.load import load_config
from ray_paprika.settings.schema import DEFAULT_ENCODER, Encoder

CARD = torch.device("cuda")
CORES = len(os.sched_getaffinity(0))
CORPUS_SEGMENTS = 3_700_000  # the paper's smaller corpus
ON_CPUS = ("resources.actor_device=cpu", "resources.train_device=cpu")
OBJECTIVES = Path(__file__).parents[1] / "tune_configs/objectives.yaml"


def gpu_labelling(folder: Path) -> None:
    config, times = _large_corpus(folder), []
    for name, devices in [("cpu", ON_CPUS), ("out", ())]:
        run = paprika("label", config, f"output={folder / name}", *devices)
        read, matched = (_finished_at(folder / name / stage) for stage in ("features", "match"))
        times.append((run.seconds, matched - read))
    shutil.rmtree(folder / "cpu")
    for what, (slow, fast) in zip(("the whole command", "matching"), np.transpose(times), strict=True):
        detail = f"{run.result['segments']:,} segments in {fast:.0f} s against {slow:.0f} s"
        report(f"GPU labelling, {what}", f"{slow / fast:.1f} times {CORES} cores", detail)


def gpu_pretraining(folder: Path) -> None:
    config, output = _large_corpus(folder), f"output={folder}/out"
    for settings in ([], ["pretrain.batch_size=4096"]):
        history, seconds, segments = pretrain(config, output, *settings)
        job = Pipeline(load_config(config, [output, *settings])).model.job()
        rate, waiting = (statistics.median(entry[key] for entry in history) for key in (SPEED, WAITING))
        report(
            f"GPU pretraining, batches of {job.settings.batch_size}",
            f"{rate:,.0f} segments/s, {rate / _rate_without_graph(job):.1f} times the step without a graph",
            f"{waiting:.0%} waiting for data; {job.plan.epochs:g} epochs of {segments:,} in {seconds:.0f} s",
        )


def gpu_paper(folder: Path) -> None:
    config = corpus(folder / "paper", 20_000)
    paper = [f"output={folder}/paper/out", "preset=paper", "graph.matches_per_segment=3", "pretrain.epochs=4"]
    history, _, _ = pretrain(config, *paper)
    job = Pipeline(load_config(config, paper)).model.job()
    plain = PlainPretraining(Model(job).to(CARD), job.settings.learning_rate)
    batches = [on_device(arrays, CARD) for arrays in job.plan.batches()]
    plain.step(batches[0])
    started = time.perf_counter()
    losses = [plain.step(batch) for batch in batches[1:]]
    baseline = sum(len(batch["features"]) for batch in batches[1:]) / (time.perf_counter() - started)
    in_last_entry = int(history[-1]["update"] - history[-2]["update"])
    gap = history[-1]["loss/total"] / np.mean(losses[-in_last_entry:]) - 1
    rate = statistics.median(entry[SPEED] for entry in history)
    report(
        "GPU pretraining, paper preset",
        f"{rate / baseline:.1f} times plain",
        f"{rate:,.0f} against {baseline:,.0f} segments/s; last loss {gap:+.1%}",
    )


def gpu_extraction(folder: Path) -> None:
    """ENCODER names another model than the default."""
    name, videos = os.environ.get("ENCODER", DEFAULT_ENCODER), folder / "videos"
    videos.mkdir()
    write_video(folder / "video.mp4", SEGMENTS)
    for number in range(12 * CORES):  # the ending keeps copies apart
        (videos / f"{number}.mp4").write_bytes((folder / "video.mp4").read_bytes() + bytes(8 * number))
    (videos / "config.yaml").write_text("output: ../extracted\ncorpus: {video_folder: .}")
    run = paprika("extract", videos / "config.yaml", f"encoder.name={name}")
    ends = sorted(file.stat().st_mtime for file in (folder / "extracted/extracted").rglob("*.npz"))
    rate = SEGMENTS * (len(ends) - CORES) / (ends[-1] - ends[CORES - 1])  # once all have started

    encoder = load_encoder(name, "cuda")
    shape = Encoder().batch_size, encoder.frames, encoder.size, encoder.size, 3
    clips = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    bare = len(clips) / median_seconds(lambda: encoder.encode_video(clips), 21)
    video = str(folder / "video.mp4")
    decoding = SEGMENTS / median_seconds(lambda: list(read_clips(video, 9.6, *shape[1:3])), 1)
    report(
        "GPU extraction",
        f"{rate / bare:.0%} of the bare encoder, {rate / (CORES * decoding):.0%} of decoding on every core",
        f"{rate:.0f} against {bare:.0f} and {CORES} x {decoding:.1f} segments/s; {run.seconds:.0f} s in all",
    )


def gpu_sweep(folder: Path) -> None:
    config = REAL_DATA / "narration/config.yaml"
    if not config.exists():
        return report("GPU sweep", "skipped", f"needs {config}")
    fast = paprika("sweep", config, OBJECTIVES, f"output={folder}/sweep")
    slow = paprika("sweep", config, OBJECTIVES, f"output={folder}/sweep-cpu", *ON_CPUS)
    detail = f"{len(fast.result['trials'])} trials in {fast.seconds:.0f} s against {slow.seconds:.0f} s"
    report("objectives.yaml on narration", f"{slow.seconds / fast.seconds:.1f} times {CORES} cores", detail)


PARTS = gpu_labelling, gpu_pretraining, gpu_paper, gpu_extraction, gpu_sweep


def gpu(folder: Path) -> None:
    if not torch.cuda.is_available():
        return report("GPU", "skipped", "needs one")
    for part in PARTS:
        part(folder)


def _large_corpus(folder: Path) -> Path:
    config = folder / "large/config.yaml"
    if not config.exists():
        corpus(config.parent, CORPUS_SEGMENTS)
        os.sync()  # else writing the simulated files back to disk is timed too
    return config


def _finished_at(stage: Path) -> float:
    return max(manifest.stat().st_mtime for manifest in stage.glob("*/manifest.json"))


def _rate_without_graph(job: Job) -> float:
    trainer, arrays = Trainer(job, CARD), next(job.plan.batches())
    trainer.captured = None
    return float(arrays["present"].sum()) / median_seconds(lambda: trainer.step(arrays).tolist(), 21)
