"""`paprika plan`. The work is in `commands.plan`, which loads only when a command is run."""

from typing import Annotated, Any

import typer

import ray_paprika
from ray_paprika.cli.common import AsJson, ConfigFile, Overrides, finish

app = typer.Typer(help="Make, score and learn customized plans.", no_args_is_help=True, rich_markup_mode=None)


def _run(name: str, as_json: bool, *arguments: str, **options: Any) -> None:
    def command() -> dict[str, Any]:
        return getattr(ray_paprika.plan, name)(*arguments, **options)

    finish(command, as_json, _show_plan if name == "make" else _show_figures)


@app.command()
def score(
    predicted: Annotated[str, typer.Argument(metavar="PREDICTED", help="Plans as JSON Lines.")],
    reference: Annotated[str, typer.Argument(metavar="REFERENCE", help="The right plans, paired by id.")],
    overrides: Overrides = None,
    show: Annotated[list[str] | None, typer.Option(metavar="ID", help="Print this plan's alignment.")] = None,
    config: Annotated[str | None, typer.Option(metavar="FILE", help="A YAML settings file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score plans against reference plans."""
    _run("score", as_json, predicted, reference, *overrides or [], config=config, show=show or [])


@app.command()
def make(
    config: ConfigFile,
    objective: Annotated[str, typer.Argument(metavar="OBJECTIVE", help='Such as "make pancakes".')],
    overrides: Overrides = None,
    picture: Annotated[
        str | None, typer.Option(metavar="FILE", help="A picture or clip of how things are.")
    ] = None,
    keywords: Annotated[str, typer.Option(metavar="A,B", help="What the plan should use.")] = "",
    planner: Annotated[bool, typer.Option(help="Use the trained planner, if there is one.")] = True,
    as_json: AsJson = False,
) -> None:
    """List the steps that remain to reach an objective."""
    wanted = [word.strip() for word in keywords.split(",") if word.strip()]
    _run(
        "make",
        as_json,
        config,
        objective,
        *overrides or [],
        picture=picture,
        keywords=wanted,
        use_planner=planner,
    )


@app.command()
def label(config: ConfigFile, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Have a teacher model make each annotated video's plan specific."""
    _run("label", as_json, config, *overrides or [])


@app.command()
def train(config: ConfigFile, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Fine-tune the planner and score it."""
    _run("train", as_json, config, *overrides or [])


def _show_plan(plan: dict[str, Any]) -> None:
    from ray_paprika.planning.prompts import numbered

    sources = ["the planner"] * bool(plan["planner"]) + [f"the article {plan['article']!r}"] * bool(
        plan["article"]
    )
    print(f"From {' and '.join(sources)}:\n{numbered(plan['steps'])}")
    if plan["unused_keywords"]:
        print(f"Keywords not used: {', '.join(plan['unused_keywords'])}")


def _show_figures(result: dict[str, Any]) -> None:
    from ray_paprika.cli.display import show_result
    from ray_paprika.console import print_table

    alignments, scores = result.pop("alignments", {}), result.pop("scores", {})
    show_result(result)
    for name, links in alignments.items():
        rows = [
            [link["reference"] or "-", link["predicted"] or "-", f"{link['score']:+.2f}"] for link in links
        ]
        print_table(["Reference", "Predicted", "Score"], rows, title=f"\n{name}")
    if scores:
        names = list(dict.fromkeys(name for row in scores.values() for name in row))
        rows = [[n, *(f"{row[n]:.3g}" if n in row else "" for row in scores.values())] for n in names[1:]]
        print_table(["", *scores], rows, title=f"\n{scores['trained']['plans']:,} plans")
