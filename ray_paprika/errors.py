"""The one error that is the user's to fix."""

import importlib
from collections.abc import Sequence
from typing import Any

from ray_paprika.credentials import scrubbed


class UserError(Exception):
    """Bad input or settings. The message names the cause and the cure; the command exits with 2."""

    def __init__(self, message: str) -> None:
        super().__init__(scrubbed(message))


def listing(lines: Sequence[str], limit: int = 20) -> str:
    """Indented lines for a message, cut after `limit`."""
    more = [f"... and {len(lines) - limit:,} more"] if len(lines) > limit else []
    return "".join(f"\n  {line}" for line in [*lines[:limit], *more])


def import_extra(module: str, extra: str) -> Any:
    """Import a module that only an optional extra installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"This needs {error.name}. In the checkout, run: pip install '.[{extra}]'") from error
