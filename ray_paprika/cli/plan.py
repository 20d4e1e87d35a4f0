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
        str | None, typer.Option(metavar="FILE", help="A picture of how things are now.")
    ] = None,
    so_far: Annotated[
        str | None, typer.Option(metavar="FILE", help="A video or features of the work up to now.")
    ] = None,
    keywords: Annotated[str, typer.Option(metavar="A,B", help="What the plan should use.")] = "",
    whole: Annotated[bool, typer.Option("--whole", help="Do not cut the article into methods.")] = False,
    planner: Annotated[bool | None, typer.Option(help="Let the trained planner rewrite the plan.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the steps that remain to reach an objective."""
    request = {"picture": picture, "so_far": so_far, "keywords": keywords, "whole": whole}
    _run("make", as_json, config, objective, *overrides or [], use_planner=planner, **request)


@app.command()
def label(config: ConfigFile, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Have a teacher model make each annotated video's plan specific."""
    _run("label", as_json, config, *overrides or [])


@app.command()
def train(config: ConfigFile, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Fine-tune the planner and score it."""
    _run("train", as_json, config, *overrides or [])


def _show_plan(plan: dict[str, Any]) -> None:
    origins = []
    if plan["planner"]:
        origins.append("the planner")
    if plan["article"]:
        origins.append(f"the article {plan['article']!r}")
    print(f"From {' and '.join(origins)}:")
    if plan["past"]:
        print(f"Already past: {len(plan['past'])} step(s).{'' if plan['steps'] else ' Nothing remains.'}")
    for number, (step, source) in enumerate(zip(plan["steps"], plan["sources"], strict=True), start=1):
        print(f"{number}. {step}  [{_name(source)}]")
    if plan["left_out"]:
        print(
            f"The article's other {plan['left_out']} steps read as other methods or tips. --whole keeps them."
        )
    if plan["unmet_words"]:
        print(f"This may not be what you meant. It never mentions: {', '.join(plan['unmet_words'])}")
    if plan["unused_keywords"]:
        print(f"Keywords not used: {', '.join(plan['unused_keywords'])}")


def _name(source: dict[str, Any]) -> str:
    if source["article"] is None:
        return "the planner"
    plan = f" ({source['plan']})" if source["plan"] else ""
    return f"{source['article']}{plan}, step {source['step']}"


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
        metrics = dict.fromkeys(name for column in scores.values() for name in column if name != "plans")
        rows = []
        for metric in metrics:
            cells = [f"{column[metric]:.3g}" if metric in column else "" for column in scores.values()]
            rows.append([metric, *cells])
        print_table(["", *scores], rows, title=f"\n{scores['trained']['plans']:,} plans")
