"""What every group of settings is made of."""

import os
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class FileText(str):
    """A value from a settings file. It remembers the file's folder, in case it turns out to be a path."""

    folder = "."


def resolve_path(path: Any) -> str:
    """An absolute path or a URI, since Ray's workers have another working directory."""
    if not isinstance(path, str | os.PathLike) or not path:
        raise ValueError("expected a path")
    folder = path.folder if isinstance(path, FileText) else "."
    text = os.path.expanduser(os.fspath(path).removeprefix("file://"))
    joined = text if "://" in text else os.path.join(folder, text)
    return joined.rstrip("/") if "://" in joined else os.path.abspath(joined)


InputPath = Annotated[str, BeforeValidator(resolve_path)]
