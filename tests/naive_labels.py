"""The paper's graph and labels in plain loops. It shares no code with the product."""

import itertools
import math
from collections import Counter

import numpy as np

THRESHOLD, MIN_TRANSITION, MERGE_DISTANCE = 10, 1000, 0.09


def best(pairs, keep):
    """The ids with the greatest scores, each once; ties go to the lower id."""
    top = {}
    for key, score in pairs:
        top[key] = max(round(score, 12), top.get(key, -math.inf))
    return sorted(top, key=lambda key: (-top[key], key))[:keep]


def nodes_of(steps):
    cluster = list(range(len(steps)))
    for a, b in itertools.combinations(range(len(steps)), 2):
        if 1 - steps[a] @ steps[b] / np.linalg.norm(steps[a]) / np.linalg.norm(steps[b]) < MERGE_DISTANCE:
            low, high = sorted([cluster[a], cluster[b]])
            cluster = [low if each == high else each for each in cluster]
    return [sorted(set(cluster)).index(each) for each in cluster]


def edges_of(titles, node, scores):
    totals = Counter()
    for video in scores.values():
        for first, second in itertools.pairwise(video):
            for m, n in itertools.permutations(range(len(titles)), 2):
                if first[m] > THRESHOLD and second[n] > THRESHOLD:
                    totals[m, n] += first[m] * second[n]
    largest = max(totals.values())
    seen = [
        (m, n, math.log(total) / math.log(largest))
        for (m, n), total in totals.items()
        if total > MIN_TRANSITION
    ]
    written = [(m, m + 1, 1) for m in range(len(titles) - 1) if titles[m] == titles[m + 1]]
    edges = {}
    for m, n, confidence in seen + written:
        edges[node[m], node[n]] = max(confidence, edges.get((node[m], node[n]), 0))
    return edges


def walk_ends(edges, starts, hops):
    walks = [(start, 1) for start in starts]
    for _ in range(hops):
        walks = [(b, so_far * c) for end, so_far in walks for (a, b), c in edges.items() if a == end]
    return best(walks, 5 if hops == 1 else 3)


def label(titles, steps, videos, tasks, hops):
    """`titles` has one for each step. Returns the steps' nodes, the edges, and a row for each segment."""
    node = nodes_of(steps)
    scores = {
        name: [[float(row @ step) for step in steps] for row in video] for name, video in videos.items()
    }
    edges = edges_of(titles, node, scores)
    backwards = {(b, a): confidence for (a, b), confidence in edges.items()}
    rows = [
        {
            "video_id": name,
            "segment": n,
            "vnm": best(zip(node, row, strict=True), 3),
            "vsm": best(enumerate(row), 3),
        }
        for name in sorted(videos)
        for n, row in enumerate(scores[name])
    ]
    title_ids, task_ids = sorted(set(titles)), sorted(set(tasks.values()))
    counts = Counter(
        (each, task_ids.index(tasks[row["video_id"]]))
        for row in rows
        if row["video_id"] in tasks
        for each in row["vnm"]
    )
    articles = [(title_ids.index(title), each) for title, each in zip(titles, node, strict=True)]
    for row in rows:
        row["vtm_wikihow"] = sorted({title for title, each in articles if each in row["vnm"]})
        row["tcl_wikihow"] = sorted({each for title, each in articles if title in row["vtm_wikihow"]})
        row["vtm_corpus"] = best([(task, n) for (each, task), n in counts.items() if each in row["vnm"]], 3)
        row["tcl_corpus"] = best(
            [(each, n) for (each, task), n in counts.items() if task in row["vtm_corpus"]], 3
        )
        for hop in range(1, hops + 1):
            row[f"nrl_out_{hop}"] = walk_ends(edges, row["vnm"], hop)
            row[f"nrl_in_{hop}"] = walk_ends(backwards, row["vnm"], hop)
    return node, edges, rows
