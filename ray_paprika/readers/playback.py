"""A video file as a player plays it: its main track, on a clock that starts at 0 and never jumps.

The file is read once, from start to end. Seeking is inexact in MPEG-TS, and headers lack or misstate the
length, so the length is known only when the last packet has been read.
"""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ray_paprika.errors import import_extra
from ray_paprika.store import storage

READ_BYTES = 1 << 20
DEMUXER_OPTIONS = {
    "protocol_whitelist": "none",  # else a playlist named like a video could open other files or addresses
    "interleaved_read": "0",  # MP4 in the file's order, however far apart its sound and picture lie
    "fflags": "-genpts",  # guessed timestamps put the pictures of an AVI late
}
LOST_SECONDS = 2.0  # a file that lacks or cannot decode more than this is broken
LOST_SHARE = 0.2  # and so is a short one that lacks this much of itself
JUMP_SECONDS = 10.0  # as in FFmpeg: a longer leap of the timestamps starts another recording
REORDER_SECONDS = 0.5  # a shorter step back is a writer's slip, not another recording
PADDING_BYTES = 8192  # may follow the last packet of an MPEG file
SOUND_LEAD_SECONDS = 1.5  # how far the sound may be stored ahead of its picture
KEEP_APART = "If it joins several recordings, keep them as separate files, or join them in a video editor"


@contextmanager
def play(path: str) -> Iterator["Playback"]:
    """Raises ValueError, saying why, where the file is not a readable video."""
    av = import_extra("av", "video")
    try:
        with storage.open_video(path) as file:
            if not file.size():
                raise ValueError("the file is empty")
            with av.open(file, "r", options=DEMUXER_OPTIONS, buffer_size=READ_BYTES) as container:
                yield Playback(av, container, file.size())
    except av.FFmpegError as error:
        raise ValueError(f"corrupt or not a video ({error.strerror})") from None


class Playback:
    def __init__(self, av: Any, container: Any, file_bytes: int) -> None:
        self.av, self.container, self.file_bytes = av, container, file_bytes
        self.track = _main_track(av, container)
        self.tick = float(self.track.time_base)
        # MPEG-TS and its kin have no header, and their timestamps may jump at any packet.
        self.is_broadcast = bool(container.format.flags & av.format.Flags.ts_discont.value)
        # A frame takes a tick at least. That shows a truncated AVI, whose duration FFmpeg scales down.
        stated_seconds = max((container.duration or 0) / av.time_base, self.track.frames * self.tick)
        self.stated_seconds = 0.0 if self.is_broadcast else stated_seconds
        self.end = 0.0  # of the pictures read so far
        self._shift = -round((container.start_time or 0) / av.time_base / self.tick)
        self._last_dts: int | None = None
        self._latest_start = -math.inf
        self._sound_seconds = 0.0

    def packets(self) -> Iterator[Any]:
        """The main track's packets, with their timestamps moved to the player's clock."""
        sound = next((track.index for track in self.container.streams.audio), None)
        last_timestamp, last_byte = 0.0, 0
        for packet in self.container.demux():
            if not packet.size and packet.pts is None and packet.dts is None:
                break  # PyAV's end marks, which fail if a track has appeared since the start
            if packet.pts is None:
                packet.pts = packet.dts
            if packet.pts is not None:
                packet_end = float((packet.pts + (packet.duration or 1)) * packet.time_base)
                last_timestamp = max(last_timestamp, packet_end)
            if packet.stream.index in (self.track.index, sound):
                last_byte = max(last_byte, (packet.pos or 0) + packet.size)
            if packet.stream.index == sound and packet.duration:
                self._sound_seconds += float(packet.duration * packet.time_base)
            if packet.stream.index == self.track.index and packet.size:
                self._put_on_clock(packet)
                yield packet
        self._require_whole(last_timestamp, last_byte)

    def frames(self, packets: Iterable[Any]) -> Iterator[tuple[float, Any]]:
        """Each picture with the time at which it appears. Like a player, this skips a brief fault."""
        seen_keyframe, lost_seconds, time = False, 0.0, 0.0
        for packet in packets:
            seen_keyframe = seen_keyframe or packet.is_keyframe
            try:
                frames = self.track.decode(packet)
            except self.av.InvalidDataError:
                if seen_keyframe:  # a cut between keyframes starts with packets that nothing can decode
                    lost_seconds += (packet.duration or 1) * self.tick
                if lost_seconds > LOST_SECONDS:
                    raise ValueError(f"corrupt: its pictures cannot be decoded after {time:.1f} s") from None
                continue
            for frame in frames:
                time = time if frame.pts is None else frame.pts * self.tick
                yield time, frame
        for frame in self.track.decode(None):
            yield (time if frame.pts is None else frame.pts * self.tick), frame

    def _put_on_clock(self, packet: Any) -> None:
        if packet.pts is None:
            packet.pts = round(self.end / self.tick) - self._shift
        if self.is_broadcast and packet.dts is not None:
            if self._last_dts is not None and self._jumps(self._last_dts, packet.dts):
                self._shift = round(self._played_seconds() / self.tick) - packet.pts
            self._last_dts = packet.dts
        packet.pts += self._shift
        if packet.is_discard:  # an edit list hides the pictures between a keyframe and a cut
            return
        start = packet.pts * self.tick
        if packet.is_keyframe and start < self._latest_start - REORDER_SECONDS and not self.is_broadcast:
            # FFmpeg reads some of such appended files, and drops others without a word.
            raise ValueError(f"its clock starts again after {self.end:.1f} s. {KEEP_APART}")
        self._latest_start = max(self._latest_start, start)
        self.end = max(self.end, start + (packet.duration or 1) * self.tick)

    def _jumps(self, last_dts: int, dts: int) -> bool:
        return dts < last_dts or (dts + self._shift) * self.tick > self._played_seconds() + JUMP_SECONDS

    def _played_seconds(self) -> float:
        """The sound keeps the clock going while the picture stands still or is missing."""
        return self._sound_seconds if self._sound_seconds > self.end + SOUND_LEAD_SECONDS else self.end

    def _require_whole(self, last_timestamp: float, last_byte: int) -> None:
        if not self.end:
            raise ValueError("it has no frames")
        if self.stated_seconds - last_timestamp > min(LOST_SECONDS, LOST_SHARE * self.stated_seconds):
            raise ValueError(f"truncated: it holds {last_timestamp:.1f} of {self.stated_seconds:.1f} s")
        unplayed_bytes = self.file_bytes - last_byte
        if self.is_broadcast and unplayed_bytes > max(PADDING_BYTES, LOST_SHARE * self.file_bytes):
            raise ValueError(f"its picture ends at {self.end:.1f} s, long before the file does. {KEEP_APART}")


def _main_track(av: Any, container: Any) -> Any:
    """Not a cover, a still or a short preview. Of the rest, the one marked as default, else the largest."""
    flag = av.stream.Disposition
    not_video = flag.attached_pic | flag.timed_thumbnails
    tracks = [track for track in container.streams.video if not track.disposition & not_video]
    if not tracks:
        raise ValueError("it has no picture, only sound" if container.streams.audio else "it has no picture")
    if not (tracks := [track for track in tracks if track.codec_context]):
        raise ValueError("FFmpeg has no decoder for its picture. Convert it to H.264")
    seconds = {track.index: _stated_seconds(track) for track in tracks}
    probed_best = container.streams.best("video")
    if not all(seconds.values()) and probed_best in tracks:
        return probed_best
    # Writers mark the first track unasked, so only a mark that it lacks is someone's choice.
    marks_count = not tracks[0].disposition & flag.default

    def rank(track: Any) -> tuple[bool, bool, bool, int]:
        moves = track.frames != 1
        lasts = seconds[track.index] >= max(seconds.values()) / 2
        chosen = marks_count and bool(track.disposition & flag.default)
        return moves, lasts, chosen, track.codec_context.width * track.codec_context.height

    return max(tracks, key=rank)


def _stated_seconds(track: Any) -> float:
    """0 where the header does not say. Matroska says it in a tag, such as DURATION-eng=00:01:30.5."""
    if track.duration:
        return float(track.duration * track.time_base)
    for name, value in track.metadata.items():
        if name.startswith("DURATION") and (clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", value)):
            hours, minutes, seconds = map(float, clock.groups())
            return 3600 * hours + 60 * minutes + seconds
    return 0.0
