"""The `paprika` command. The work is in `ray_paprika.commands.core`, which loads only when one is run."""

import os
import sys
from typing import Annotated

import typer

import ray_paprika as api
from ray_paprika.cli import plan, storage, using
from ray_paprika.cli.check_report import show_check
from ray_paprika.cli.common import AsJson, ConfigFile, Overrides, finish

app = typer.Typer(
    help="Learn procedures from instructional video. A command first runs any earlier stage that is missing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

CONFIG_COMMANDS = {
    "extract": ("extract", "Encode video files into features."),
    "graph": ("export_graph", "Build the graph, learn the preconditions, and export both."),
    "label": ("label", "Build the graph and label every segment."),
    "pretrain": ("pretrain", "Train the adapter on the labels."),
    "evaluate": ("evaluate", "Compare raw and pretrained features on the benchmarks."),
    "run": ("run", "Label, pretrain and evaluate."),
}


@app.command()
def demo(overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Run everything on a small simulated corpus."""
    finish(lambda: api.demo(*overrides or []), as_json)


@app.command()
def check(config: ConfigFile, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Show how all inputs are understood, and estimate disk and memory."""
    finish(lambda: api.check(config, *overrides or []), as_json, show_check)


def _add_config_command(name: str, function: str, summary: str) -> None:
    @app.command(name, help=summary)
    def command(config: ConfigFile, overrides: Overrides = None, as_json: AsJson = False) -> None:
        finish(lambda: getattr(api, function)(config, *overrides or []), as_json)


for _name, (_function, _summary) in CONFIG_COMMANDS.items():
    _add_config_command(_name, _function, _summary)


@app.command()
def sweep(
    config: ConfigFile,
    sweep: Annotated[str, typer.Argument(metavar="SWEEP", help="A sweep file; see tune_configs/.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Compare settings in Ray Tune."""
    finish(lambda: api.sweep(config, sweep, *overrides or []), as_json)


@app.command()
def predict(
    config: ConfigFile,
    videos: Annotated[str, typer.Argument(metavar="VIDEOS_OR_FEATURES", help="A file or a folder.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Find which steps unseen videos show, which they skip, and what comes next."""
    finish(lambda: api.predict(config, videos, *overrides or []), as_json)


# Video ids may start with a dash, so this command has no short options and passes unknown ones on.
@app.command(context_settings={"ignore_unknown_options": True})
def explain(
    config: ConfigFile,
    video: Annotated[str, typer.Argument(metavar="VIDEO", help="The id of a corpus video.")],
    segment: Annotated[int, typer.Argument(metavar="SEGMENT", help="Counted from 0.")],
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show a segment's labels in words and draw its subgraph."""
    finish(lambda: api.explain(config, video, segment, *overrides or []), as_json)


@app.command()
def ui(
    where: Annotated[str | None, typer.Argument(metavar="[CONFIG_OR_OUTPUT]", show_default=False)] = None,
    overrides: Overrides = None,
    port: int = 5000,
    browser: bool = True,
) -> None:
    """Open the MLflow dashboard."""
    finish(lambda: api.ui(where, *overrides or [], port=port, browser=browser), False)


app.command()(using.encode)
app.command()(using.search)
app.command()(storage.status)
app.command()(storage.clean)
app.add_typer(plan.app, name="plan")


def main() -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds on to what is freed
    try:
        app(prog_name="paprika")
    except SystemExit as ending:
        if ending.code and (session := sys.modules.get("ray_paprika.runtime.session")):
            session.stop()
        raise
