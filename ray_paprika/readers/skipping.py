"""Sparing the decoder the pictures that no moment shows and no other picture is built on: about half."""

import bisect
from collections.abc import Iterable, Iterator
from typing import Any

from ray_paprika.readers.playback import Playback

ROUNDING_SECONDS = 1e-3


class Skipping:
    def __init__(self, playback: Playback) -> None:
        self.playback = playback
        self.starts: list[float] = []  # of the pictures that were read ahead, ascending
        self.is_reordered = False  # if never, the times may be those of decoding, as in AVI
        self.needed: list[tuple[float, float]] = []

    def noting(self, packets: Iterable[Any]) -> Iterator[Any]:
        for packet in packets:
            if not packet.is_discard:
                start = packet.pts * self.playback.tick
                self.is_reordered |= bool(self.starts) and start < self.starts[-1]
                bisect.insort(self.starts, start)
            yield packet

    def look_at(self, moments: Iterable[float], end: float) -> None:
        """The next moments to be shown. Any after these come after `end`."""
        spans = [(moment, moment + ROUNDING_SECONDS) for moment in moments] + [(end, float("inf"))]
        self.needed = [(self._on_show(first), last) for first, last in spans]
        del self.starts[: bisect.bisect_left(self.starts, self.needed[-1][0])]

    def steering(self, packets: Iterable[Any]) -> Iterator[Any]:
        """Sets the decoder for each packet. Of other codecs than H.264, some would lose needed pictures."""
        decoder = self.playback.track.codec_context
        for packet in packets:
            if self.is_reordered and decoder.name == "h264":
                start = packet.pts * self.playback.tick
                is_needed = any(first <= start <= last for first, last in self.needed)
                decoder.skip_frame = "DEFAULT" if is_needed else "NONREF"
            yield packet

    def _on_show(self, moment: float) -> float:
        place = bisect.bisect_right(self.starts, moment)
        return self.starts[place - 1] if place else -float("inf")
