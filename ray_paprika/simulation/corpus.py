"""Simulated videos of written procedures, for the demo, the tests and the benchmarks.

A segment is its step's embedding, plus the look of its video, plus noise. Nothing here says how well
the method does on real video.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from ray_paprika.readers.arrays import unit_rows
from ray_paprika.readers.articles import Article, read_articles

SEGMENT_SECONDS = 9.6
SPLIT_CYCLE = ("train", "train", "train", "validation", "test")


def demo_articles() -> list[Article]:
    return read_articles(str(Path(__file__).parent / "demo_articles"))


def numbered_articles(count: int, steps: int) -> list[Article]:
    """Made-up articles with `steps` steps in all. One step in twenty repeats another's wording."""
    parts = np.array_split(np.arange(steps), count)
    wording = [step if step % 20 != 19 else step // 40 * 20 for step in range(steps)]
    return [Article(f"Task {n}", [f"Step {wording[step]}" for step in part]) for n, part in enumerate(parts)]


def simulate(
    folder: Path,
    articles: Sequence[Article],
    videos: int,
    width: int = 64,
    segments_per_step: float = 3,
    noise: float = 2,
    seed: int = 0,
    clips: int = 1,
    corpus_tasks: int | None = None,
    annotate: bool = True,
    unwritten: float = 0,
) -> Path:
    """Write articles, embeddings, features, tasks and annotations. Returns their config file.

    `unwritten` is how much of a step's appearance its embedding does not tell, which only training can learn.
    """
    random = np.random.default_rng(seed)
    headlines = [step for article in articles for step in article.steps]
    wordings, wording_of_step = np.unique(headlines, return_inverse=True)
    embeddings = unit_rows(random.standard_normal((len(wordings), width), np.float32))[wording_of_step]
    hidden = np.random.default_rng([seed, 1]).standard_normal((len(wordings), width), np.float32)
    appearances = embeddings + np.float32(unwritten) * unit_rows(hidden)[wording_of_step]
    first_steps = np.cumsum([0, *(len(article.steps) for article in articles)])
    (folder / "features").mkdir(parents=True, exist_ok=True)
    np.save(folder / "steps.npy", embeddings)
    (folder / "articles.json").write_text(json.dumps([[{"headline": s} for s in a.steps] for a in articles]))
    (folder / "titles.txt").write_text("".join(f"{n}\t{a.title}\n" for n, a in enumerate(articles)))

    tasks, annotations = ["video_id,task_id"], ["video,task,step,start,end,split"]
    for number in range(videos):
        name, article = f"video{number:06d}", number % len(articles)
        steps = np.arange(first_steps[article], first_steps[article + 1])
        steps = steps[np.argsort(steps + random.normal(0, 0.4, len(steps)))]  # now and then out of order
        lengths = 1 + random.poisson(segments_per_step - 1, len(steps))
        look = random.standard_normal(width, np.float32)
        jitter = random.standard_normal((lengths.sum(), width), np.float32)
        features = appearances[np.repeat(steps, lengths)] + (look + jitter) * np.float32(noise / width**0.5)
        edges = np.append(0, np.cumsum(lengths)) * SEGMENT_SECONDS
        _save(folder / "features", name, features, clips)
        title = articles[article].title
        tasks.append(f"{name},{f'Task {number % corpus_tasks}' if corpus_tasks else title}")
        split = SPLIT_CYCLE[number // len(articles) % len(SPLIT_CYCLE)]
        for step, start, end in zip(steps, edges, edges[1:], strict=False) if annotate else ():
            annotations.append(f'{name},{title},"{headlines[step]}",{start:.1f},{end:.1f},{split}')
    (folder / "tasks.csv").write_text("\n".join(tasks))
    (folder / "annotations.csv").write_text("\n".join(annotations))
    config = {
        "knowledge": {"articles": "articles.json", "titles": "titles.txt", "embeddings": "steps.npy"},
        "corpus": {"features": "features", "tasks": "tasks.csv"},
        "benchmarks": {"simulated": {"annotations": "annotations.csv"}} if annotate else {},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return folder / "config.yaml"


def _save(folder: Path, name: str, features: np.ndarray, clips: int) -> None:
    if clips == 1:
        np.save(folder / f"{name}.npy", features)
        return
    (folder / name).mkdir(exist_ok=True)  # the release's layout
    np.save(folder / name / "video.npy", np.repeat(features[:, None], clips, axis=1))
    starts = np.arange(len(features) * clips).reshape(-1, clips) * SEGMENT_SECONDS / clips
    np.save(folder / name / "segment_time.npy", starts)
