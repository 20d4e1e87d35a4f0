"""What every group of settings is made of."""

import os
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def resolve_path(path: str, folder: str = ".") -> str:
    """An absolute path or a URI, since Ray's workers have another working directory."""
    path = os.path.expanduser(path.removeprefix("file://"))
    if "://" in path:
        return path.rstrip("/")
    return f"{folder}/{path}" if "://" in folder and not os.path.isabs(path) else os.path.abspath(
        os.path.join(folder, path)
    )


# The loader finds fields of this type and resolves them against the file that set them.
IS_PATH = AfterValidator(lambda path: resolve_path(path))
InputPath = Annotated[str, IS_PATH]
