"""Messages, progress and tables. Users' text is never read as markup or as escape codes."""

import functools
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

LOG_EVERY_SECONDS = 15
# What a terminal obeys or cannot encode: controls other than tab and newline, text direction, surrogates.
NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def harmless(value: Any) -> Any:
    """Text, or a result that holds some, with control characters spelled out, such as `\\x1b`."""
    if isinstance(value, str):
        return NOT_TEXT.sub(lambda found: found[0].encode("unicode_escape").decode(), value)
    if isinstance(value, dict):
        return {harmless(key): harmless(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [harmless(item) for item in value]
    return value


def say(text: str) -> None:
    messages.print(harmless(text))


say_once = functools.cache(say)  # a sweep builds many pipelines over one corpus


@functools.cache
def warn(text: str) -> None:
    messages.print(f"Warning: {harmless(text)}", style="yellow")


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the count done: a bar on a terminal, a line now and then in a log."""
    started = last_line = time.monotonic()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(
        *columns, TimeRemainingColumn(), console=messages, transient=True, disable=not messages.is_terminal
    )
    task = bar.add_task(harmless(title), total=total, completed=done)

    def update(count: int) -> None:
        nonlocal last_line
        bar.update(task, completed=count)
        if bar.disable and time.monotonic() - last_line > LOG_EVERY_SECONDS:
            last_line = time.monotonic()
            say(f"{title}: {count:,} of {total:,}")

    if bar.disable:
        say(f"{title}: {done:,} of {total:,}")
    with bar:
        yield update
    say(f"{title}: done in {time.monotonic() - started:.1f} s")


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    header, title = harmless(header), harmless(title)
    table = Table(*header, title=title, title_justify="left", box=None, header_style="bold", pad_edge=False)
    for row in rows:
        table.add_row(*(harmless(_cell(value)) for value in row))
    width = None if sys.stdout.isatty() else 240
    output = Console(markup=False, highlight=False, emoji=False, width=width)
    with output.capture() as captured:
        output.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.1f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
