"""`paprika status` and `paprika clean`."""

import sys
from collections import Counter, defaultdict
from typing import Annotated, Any

import typer

import ray_paprika as api
from ray_paprika.cli.common import AsJson, ConfigFile, Overrides, finish

Result = dict[str, Any]


def status(config: ConfigFile, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Show what is stored, and what a run would do and why."""
    finish(lambda: api.status(config, *overrides or []), as_json, _show_status)


def clean(
    config: ConfigFile,
    overrides: Overrides = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    extracted: Annotated[bool, typer.Option("--extracted", help="Unused extracted features too.")] = False,
    models: Annotated[
        bool, typer.Option("--models", help="Unused adapters that are kept otherwise too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Delete what these settings do not use, after showing it."""

    def confirm(result: Result) -> bool:
        if result["unused"]:
            _show_folders(result["unused"], "Not used by these settings")
        if yes or not result["unused"] or not sys.stdin.isatty():
            return yes
        return typer.confirm(f"Delete these {_size(result['bytes'])}?")

    options = {"yes": confirm, "extracted": extracted, "models": models}
    finish(lambda: api.clean(config, *overrides or [], **options), as_json, _show_cleaned)


def _show_status(result: Result) -> None:
    from ray_paprika.console import print_table

    _show_folders(result["stored"], f"Stored: {_size(result['bytes'])}")
    pending = Counter((row["stage"], row["why"]) for row in result["stages"] if row["would_run"])
    rows = [(stage if count == 1 else f"{stage} ({count})", why) for (stage, why), count in pending.items()]
    if rows:
        print_table(["Stage", "Why"], rows, title="\nA run would do")
    else:
        print("\nA run has nothing to do.")


def _show_folders(rows: list[Result], title: str) -> None:
    """Folders that differ in nothing but their names share a line."""
    from ray_paprika.console import print_table

    groups = defaultdict(list)
    for row in rows:
        groups[row["stage"], row["use"], row["differs"]].append(row)
    lines = []
    for (stage, use, differs), group in groups.items():
        name = group[0]["folder"].rpartition("/")[2]
        place = stage if name == stage else f"{stage}/{name}"
        if len(group) > 1:
            place = f"{stage} ({len(group)})"
        lines.append((place, _size(sum(row["bytes"] for row in group)), use, differs))
    print_table(["Folder", "Size", "Use", "These settings → its own"], lines, title=title)


def _show_cleaned(result: Result) -> None:
    if not result["unused"]:
        print("Nothing to delete.")
    elif result["deleted"]:
        print(f"Deleted {_size(result['bytes'])}.")
    else:
        print(f"Nothing was deleted. With --yes, {_size(result['bytes'])} would be.")


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)
