"""The commands that put a corpus and its model to other uses."""

from typing import Annotated, Any

import typer

import ray_paprika as api
from ray_paprika.cli.common import AsJson, ConfigFile, Overrides, finish


def encode(
    config: ConfigFile,
    videos: Annotated[
        str, typer.Argument(metavar="INPUT", help="A file or a folder, of features or videos.")
    ],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Write the trained adapter's features of any videos."""
    finish(lambda: api.encode(config, videos, *overrides or []), as_json)


def search(
    config: ConfigFile,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A step's name, or any phrase.")],
    overrides: Overrides = None,
    hits: Annotated[int, typer.Option(help="How many moments to list.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Find the corpus's best moments for a step or a phrase."""
    finish(lambda: api.search(config, text, *overrides or [], hits=hits), as_json, _show_hits)


def _show_hits(result: dict[str, Any]) -> None:
    from ray_paprika.console import print_table
    from ray_paprika.reports.timeline import clock

    by_labels = result["found_by"] == "labels"
    print(f"Moments labelled: {result['step']}" if by_labels else "The moments that look most like it")
    rows = [
        [hit["video_id"], clock(hit["start"]), clock(hit["end"]), f"{hit['score']:.3g}"]
        for hit in result["hits"]
    ]
    print_table(["Video", "Start", "End", "Score"], rows)
