"""Whether subtitles are on their videos' clock."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ray_paprika import console
from ray_paprika.errors import UserError, listing
from ray_paprika.readers.subtitles import Cue
from ray_paprika.readers.timing import compare_times
from ray_paprika.settings.schema import Corpus

EDITORS_START = 3600  # video editors start their timelines at 01:00:00
FEW = 3  # with fewer videos or cues, speech that ends early is no sign of a wrong clock
FRAMES_CURE = "head the columns with the rate, such as `start (25 fps)` and `end (25 fps)`"


class Extent(NamedTuple):
    """All that is kept of a video's cues, so that a corpus's worth fits in memory."""

    start: float
    end: float
    cues: int

    @classmethod
    def of(cls, cues: Sequence[Cue]) -> "Extent":
        start = min((cue.start for cue in cues), default=0)
        return cls(start, max((cue.end for cue in cues), default=0), len(cues))


def require_same_clock(extents: Mapping[str, Extent], lengths: Mapping[str, float], corpus: Corpus) -> None:
    """Stop, naming the likely cause, if the cues do not fit the videos, whose lengths are in seconds."""
    spoken = {name: extent for name, extent in extents.items() if extent.cues}
    row_seconds = None if corpus.video_folder else corpus.row_seconds or corpus.segment_seconds
    spans = {name: [extent] for name, extent in spoken.items()}
    problem, late, _ = compare_times(spans, lengths, row_seconds, FRAMES_CURE)
    source = f"The subtitles in {corpus.subtitles}"
    if problem and late and all(0 <= spoken[name].start - EDITORS_START < lengths[name] for name in late):
        problem = f"start at 01:00:00 or soon after, as in {late[0]}. Export them from 00:00:00."
    if problem and not late and np.median([extent.cues for extent in spoken.values()]) < FEW:
        return
    if problem and not corpus.trust_times:
        if late or len(spoken) >= FEW:
            raise UserError(f"{source} {problem}\nIf their times are right, set corpus.trust_times=true.")
        console.warn(f"{source} {problem}")
    if late:
        console.warn(f"{source} run past the end of these videos:{listing(late, 5)}")
