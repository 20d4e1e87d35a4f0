"""Loading what a setting names as `module:name`."""

import pkgutil
from collections.abc import Iterable
from typing import Any

from ray_paprika.errors import UserError


def load_named(name: str, what: str, built_in: Iterable[str]) -> Any:
    if ":" not in name:
        raise UserError(f"There is no {what} {name!r}. Choose from {', '.join(built_in)}, or module:name.")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot load the {what} {name}: {error}. Put its module on PYTHONPATH.") from None
