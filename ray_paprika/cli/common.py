"""What all commands share: their usual arguments, and how a result or a mistake reaches the user."""

import contextlib
import io
import json
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from ray_paprika.errors import UserError

ConfigFile = Annotated[str, typer.Argument(metavar="CONFIG", help="The YAML settings file.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Overrides, such as labels.hops=2.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def finish(
    command: Callable[[], dict[str, Any] | None],
    as_json: bool,
    show: Callable[[dict[str, Any]], None] | None = None,
) -> None:
    """Run a command. Only its result reaches standard output."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # lets open runs be closed
    try:
        with contextlib.redirect_stdout(sys.stderr):
            result = command()
    except (UserError, OSError) as error:
        from ray_paprika.console import harmless

        print(harmless(f"Error: {error}"), file=sys.stderr)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print(json.dumps(result))
    elif result is not None:
        from ray_paprika.cli.display import show_result
        from ray_paprika.console import harmless

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # a terminal may lack the users' characters
        (show or show_result)(harmless(result))
