"""Timelines written by hand, for the tests of what is made of them."""

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.pipeline.review import write_review
from ray_paprika.readers.annotations import read_steps
from ray_paprika.settings.load import load_config
from ray_paprika.timelines.timeline import Timeline

HOSTILE = [
    "</script><script>window.hacked = 1</script>",
    '<img src=x onerror="window.hacked = 1"><!--',
    "=1+1",
    "'=already quoted",
    '-5 °C; say "stop", then go',
    "@sum $video ${data} \\u003c &amp;",
    "__proto__",
    "שלום 🥚 idle",
]
ARTICLES = {"Tea": ["Boil", "Steep", "Pour"], "Toast": ["Slice", "Brown", "Pour"], "+<b>Odd</b>": HOSTILE}


def knowledge_of(articles):
    titles = [title for title, steps in articles.items() for _ in steps]
    headlines = [step for steps in articles.values() for step in steps]
    article = np.repeat(np.arange(len(articles)), [len(steps) for steps in articles.values()])
    return Knowledge(headlines, titles, article, np.arange(len(titles)), np.eye(len(titles)))


KNOWLEDGE = knowledge_of(ARTICLES)


def timeline(video, steps, source=None, early=None):
    """Ten seconds for each step id or None. `early` maps a step to the one that it should have followed."""
    titles, headlines, early = KNOWLEDGE.titles, KNOWLEDGE.headlines, early or {}
    tasks = [titles[step] for step in steps if step is not None]
    task = tasks[0] if tasks else None
    segments = [
        {"segment": n, "start": 10.0 * n, "end": 10.0 * n + 10, "step_id": step, "confidence": 0.8}
        | (
            {"task": task, "headline": None}
            if step is None
            else {"task": titles[step], "headline": headlines[step]}
        )
        for n, step in enumerate(steps)
    ]
    checklist = [
        {
            "step_id": step,
            "headline": headlines[step],
            "task": title,
            "status": "out_of_order" if step in early else "done" if step in steps else "skipped",
            "chance_done": 0.9 if step in steps else 0.1,
            "precondition": headlines[early[step]] if step in early else None,
            "due": True,
        }
        for step, title in enumerate(titles)
        if title in tasks
    ]
    warning = None if task else "It fits no article."
    return Timeline(video, task, task or "Tea", 1.0, segments, [], checklist, source and str(source), warning)


def review_files(folder, timelines, **corpus):
    config = load_config(None, {"output": folder / "out"} | {f"corpus.{k}": v for k, v in corpus.items()})
    return write_review(config, KNOWLEDGE, timelines, str(folder / "out/predict/page"))


def read_back(path, fps=None):
    """By video: the task, and the (start, end, step or None) of its stretches."""
    return {
        name: (
            video.task,
            sorted([(s.start, s.end, s.name) for s in video.steps] + [(*span, None) for span in video.idle]),
        )
        for name, video in read_steps(str(path), fps=fps).videos.items()
    }
