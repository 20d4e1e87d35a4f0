"""Whether timed items, such as steps or subtitles, are on the same clock as their videos."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# Features often drop a video's last piece, and an end is often typed a little late.
OVERRUN_FACTOR, OVERRUN_SECONDS = 1.1, 10
OVERRUN_SHARE = 0.1  # of the videos; fewer are slips in single files, not a wrong clock
EARLY_END, EARLY_END_SECONDS = 0.55, 30  # stopping this early in all videos, with this much left
VERY_EARLY_END = 0.15  # which is no accident even in a single or a short video

Spans = Mapping[str, Sequence[Sequence[Any]]]  # video → items that each begin with (start, end)


class Agreement(NamedTuple):
    problem: str | None  # the evidence and its likely cause, where the clocks disagree
    past_the_end: list[str]  # the videos with an item well past their end
    reach: float | None  # how far into the median video its last item ends, as a share


def compare_times(
    spans: Spans,
    lengths: Mapping[str, float],
    row_seconds: float | None = None,
    frames_cure: str = "set annotation_fps",
    never_past: float = np.inf,
) -> Agreement:
    """`lengths` are in seconds; `row_seconds` is the time that a row of features was taken to cover.

    A single video is enough for a problem if its items go on for `never_past` times its length.
    """
    names = [name for name in spans if len(spans[name]) and name in lengths]
    if not names:
        return Agreement(None, [], None)
    last = np.array([max(item[1] for item in spans[name]) for name in names], np.float64)
    length = np.array([lengths[name] for name in names], np.float64)
    reach = last / length
    late = last > OVERRUN_FACTOR * length + OVERRUN_SECONDS
    past_the_end = [name for name, is_late in zip(names, late, strict=True) if is_late]

    def example(chosen: np.ndarray) -> str:
        typical = np.flatnonzero(chosen)[np.argsort(reach[chosen])[chosen.sum() // 2]]
        return (
            f"in {names[typical]} they end at {last[typical]:,.6g} s, the video at {length[typical]:,.6g} s"
        )

    problem = None
    if late.mean() > OVERRUN_SHARE or (reach[late] > never_past).any():
        times = np.array([item[:2] for name in past_the_end[:1000] for item in spans[name]], np.float64)
        cause = _why_late(float(np.median(reach[late])), times, row_seconds, float(late.mean()), frames_cure)
        problem = f"run past the end of {late.sum():,} of {len(names):,} videos: {example(late)}. {cause}"
    elif _all_end_early(reach, length - last):
        cause = _why_early(float(np.quantile(reach, 0.9)), row_seconds)
        problem = f"cover only the start of their videos: {example(np.ones(len(names), bool))}. {cause}"
    return Agreement(problem, past_the_end, float(np.median(reach)))


def _all_end_early(reach: np.ndarray, seconds_left: np.ndarray) -> bool:
    nearly_all = np.quantile(reach, 0.9, method="higher")
    much_is_left = len(reach) >= 3 and np.median(seconds_left) > EARLY_END_SECONDS
    return bool(nearly_all < (EARLY_END if much_is_left else VERY_EARLY_END))


def _why_late(
    factor: float, times: np.ndarray, row_seconds: float | None, share: float, frames_cure: str
) -> str:
    cut_short = "these videos or their features are cut short, or their times are mistyped"
    if share <= OVERRUN_SHARE:
        return f"Likely {cut_short} or in another unit, such as frames or milliseconds."
    frames = f"frame numbers, at {factor:.0f} or more a second: {frames_cure}"
    if 32 < factor < 100 and (times % 60 == 0).mean() > 0.9:
        return (
            "All are whole minutes: likely Excel has made 1:02:00 of 1:02. "
            f"If so, head the columns `start (mm:ss)` and `end (mm:ss)`. Or they are {frames}."
        )
    if factor > 150:
        return "They are likely milliseconds. If so, head the columns `start (ms)` and `end (ms)`."
    rows = ""
    if row_seconds:
        rows = f"a row of features covers about {row_seconds * factor:.2g} s, not {row_seconds:g}"
        rows += ": set segment_seconds"
    if factor > 12 or (factor > 4 and (times % 1 == 0).all()):
        return f"They are likely {frames}." + (f" Or {rows}." if rows else "")
    return f"Likely {rows}. Or {cut_short}." if rows and share > 0.3 else f"Likely {cut_short}."


def _why_early(factor: float, row_seconds: float | None) -> str:
    causes = []
    if 1 / 150 < factor < 1 / 40:
        causes.append("the times are minutes: head the columns `start (min)` and `end (min)`")
    if row_seconds and row_seconds * factor < 1000:
        true_seconds = f"{row_seconds * factor:.2g}"
        causes.append(
            f"a row of features covers about {true_seconds} s, not {row_seconds:g}: set "
            f"row_seconds={true_seconds} to pool rows into segments, or segment_seconds to keep each row"
        )
    if factor < 1 / 150:
        causes.append("the features' own times are not seconds, or a spreadsheet has made days of these")
    return f"Likely {'. Or '.join(causes)}." if causes else "Check their unit."
