"""Where extracted features lie, in this format and in format 1.

Format 1 kept `extract/<fingerprint>/features/<video>.npz`, and `done/<video>/<size>-<date>` beside it.
"""

import contextlib
import io
import zipfile

import numpy as np

from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint


def extraction_folder(output: str, encoder: str, seconds: float) -> str:
    return f"{output}/extracted/{fingerprint([encoder, seconds])}"


def format_1_folder(output: str, encoder: str, videos: str, seconds: float) -> str:
    return f"{output}/extract/{fingerprint([1, 'extract', [encoder, videos, seconds]])}"


def format_1_folders(output: str) -> list[str]:
    folders = [f"{output}/extract/{name}" for name in storage.list_folders(f"{output}/extract")]
    return [folder for folder in folders if storage.is_folder(f"{folder}/done")]


def format_1_encoders(output: str) -> set[str]:
    encoders = set()
    for folder in format_1_folders(output):
        paths = (f"{folder}/features/{entry.name}" for entry in storage.walk(f"{folder}/features"))
        if made := next(filter(None, map(how_made, paths)), None):
            encoders.add(made[0])
    return encoders


def how_made(path: str) -> tuple[str, np.ndarray] | None:
    """The encoder and the segments' times in an extracted file; None if it is missing or damaged."""
    if storage.exists(path):
        with contextlib.suppress(ValueError, EOFError, KeyError, zipfile.BadZipFile):
            arrays = np.load(io.BytesIO(storage.read_bytes(path)))
            return str(arrays["encoder"]), arrays["times"]
    return None
