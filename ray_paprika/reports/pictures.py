"""What all pictures share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure

BLUE, GREEN, GREY, RED = "#2b6cb0", "#276749", "#718096", "#c53030"


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    # A step such as "spend $5 or $10" must not be read as mathematics.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), dpi=110, layout="constrained")


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
