"""The result of `paprika check`, on one screen."""

import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

Found = dict[str, Any]

MARGIN = 12
ALL_STEPS_UP_TO = 24  # a project this small has each step on a line of its own
EXAMPLES = 3


def show_check(found: Found) -> None:
    sections = [("Articles", _articles(found))]
    if "videos" in found:
        sections += [("Corpus", _corpus(found)), ("Tasks", _tasks(found))]
        sections += [("Subtitles", _subtitles(found)), ("Match", _match(found))]
    sections += [("Benchmark", _benchmark(name, about)) for name, about in found["benchmarks"].items()]
    for title, lines in [*sections, ("A run needs", _needs(found))]:
        for number, line in enumerate(lines):
            print(f"{'' if number else title:{MARGIN}}{line}")


def _articles(found: Found) -> Iterator[str]:
    each = f" ({_span(found['steps_per_article'])} each)" if found["articles"] > 1 else ""
    nodes = _count(found["nodes"], "node")
    yield f"{found['articles']:,}, with {_count(found['steps'], 'step')}{each} in {nodes}"
    show_all = found["steps"] <= ALL_STEPS_UP_TO
    for article in found["first_articles"][: None if show_all else EXAMPLES]:
        steps = [f"{number}. {step}" for number, step in enumerate(article["steps"], 1)]
        if show_all:
            yield _cut(article["title"])
            yield from (f"  {_cut(step, 0.97)}" for step in steps)
        else:
            ends = dict.fromkeys([steps[0], steps[-1]])
            yield f"{_cut(article['title'], 0.28)}: " + " | ".join(_cut(step, 0.33) for step in ends)
    for key, what in (("articles_not_read", "not read"), ("articles_unclear", "unclear")):
        if notes := found[key]:
            yield _cut(f"{_count(len(notes), 'file')} {what}: {_some([note['file'] for note in notes])}")


def _corpus(found: Found) -> Iterator[str]:
    yield _cut(f"{_count(found['videos'], 'video')}: {_some(found['first_ids'], found['videos'])}")
    yield f"{_lengths(found)}, width {found['width']}"
    if held_out := found["videos_held_out"]:
        copies = found["copies_held_out"]
        among_them = f", {copies:,} of them copies under other names" if copies else ""
        yield f"{held_out:,} more held out for validation and test{among_them}"
    if found["unreadable_files"]:
        yield f"{_count(found['unreadable_files'], 'unreadable file')} skipped"
    if marked := found.get("annotations"):
        steps = _count(marked["annotated_steps"], "step")
        yield f"{_count(marked['videos'], 'video')} annotated, with {steps}"
        yield from _coverage(marked)


def _tasks(found: Found) -> Iterator[str]:
    if not found["corpus_tasks"]:
        yield "none given, so each video is matched against all articles"
        return
    without = found["tasks_without_article"]
    articles = f"{without:,} without an article" if without else "each with an article"
    yield f"{found['corpus_tasks']:,}, {articles}"
    for row in found["task_articles"][:EXAMPLES]:
        article = _cut(row["article"] or "no article", 0.4)
        yield f"{_cut(row['task'], 0.35)} ({_count(row['videos'], 'video')}) -> {article}"
    if found["videos_without_task"]:
        yield f"{_count(found['videos_without_task'], 'video')} without a task"


def _subtitles(found: Found) -> Iterator[str]:
    if "videos_with_subtitles" in found:
        yield f"for {found['videos_with_subtitles']:,} of {_count(found['videos'], 'video')}"


def _match(found: Found) -> Iterator[str]:
    if "match" not in found:
        yield "measured once the videos are encoded"
        return
    match = found["match"]
    if "cosine" in match:
        yield f"cosine with the nearest step {match['cosine']:.2f}, by chance {match['cosine_by_chance']:.2f}"
    if "own_article" in match:
        yield (
            f"{match['own_article']:.0%} of segments match a step of their task's article best, "
            f"by chance {match['own_article_by_chance']:.0%}"
        )
        if match["own_article"] < 1.2 * match["own_article_by_chance"]:
            yield "that is too few: check the tasks, and the order of the step embeddings' rows"
    yield f"{found['matches_per_segment']:.1f} steps a segment pass the threshold"


def _benchmark(name: str, found: Found) -> Iterator[str]:
    splits = (
        f"{count:,} {split}" + " (drawn)" * (split in found["drawn_splits"])
        for split, count in found["splits"].items()
    )
    yield f"{name}: {', '.join(splits)} videos"
    yield _lengths(found)
    classes = _count(found["steps"], "kind")
    yield f"{_count(found['tasks'], 'task')}, and {_count(found['annotated_steps'], 'step')} of {classes}"
    yield from _coverage(found)
    if absent := found["videos_without_features"]:
        yield _cut(
            f"{_count(absent, 'video')} without features: {_some(found['ids_without_features'], absent)}"
        )
    if shared := found["videos_tested_elsewhere"]:
        yield f"{_count(shared, 'video')} left out, as test videos of another benchmark"


def _needs(found: Found) -> Iterator[str]:
    if "videos" in found:
        yield f"about {max(found['disk_gb'], 0.01):g} GB of disk and {found['memory_gb']:g} GB of memory"
    else:
        yield "a corpus, in corpus.features or corpus.video_folder; `paprika predict` does not"


def _coverage(found: Found) -> Iterator[str]:
    if found["coverage"] is not None:
        last = f"the last one usually ends at {found['last_step_ends']:.0%} of the video"
        yield f"steps cover {found['coverage']:.0%} of the time; {last}"
    if found["skipped_steps"]:
        yield f"{_count(found['skipped_steps'], 'step')} skipped for negative or reversed times"
    if found["steps_past_the_end"]:
        yield f"{_count(found['steps_past_the_end'], 'step')} skipped for starting after the video's end"


def _lengths(found: Found) -> str:
    from ray_paprika.reports.timeline import clock

    ends = dict.fromkeys(clock(found["video_seconds"][end]) for end in ("least", "most"))
    segments = f"{_count(found['segments'], 'segment')} of {_span(found['segment_seconds'])} s"
    return f"{' to '.join(ends)} long, in {segments}"


def _span(values: Found) -> str:
    return " to ".join(dict.fromkeys(f"{round(values[end], 2):,g}" for end in ("least", "most")))


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _some(names: Sequence[str], total: int = 0) -> str:
    return ", ".join(names[:EXAMPLES]) + ", ..." * (max(total, len(names)) > EXAMPLES)


def _cut(text: str, share: float = 1) -> str:
    """On one line, within a share of the room beside the margin."""
    room = max(12, int((shutil.get_terminal_size((120, 24)).columns - MARGIN) * share))
    text = " ".join(text.split())
    return text if cell_len(text) <= room else set_cell_size(text, room - 3).rstrip() + "..."
