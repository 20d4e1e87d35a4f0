"""Which files are videos, and what their ids are. This goes by names alone, and opens nothing."""

import posixpath
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ray_paprika.readers import hdf5

FEATURE_SUFFIXES = (".npy", ".npz", ".pt", ".pth", *hdf5.SUFFIXES)
VIDEO_SUFFIXES: tuple[str, ...] = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".mpg", ".mpeg")
VIDEO_SUFFIXES += (".wmv", ".3gp", ".mts", ".ts", ".m2ts", ".vob", ".flv", ".ogv", ".mxf")

# The authors' release: <video>/video.npy, with these beside it.
RELEASE_FEATURES, RELEASE_TIMES = "video.npy", "segment_time.npy"
RELEASE_COMPANIONS = {RELEASE_TIMES, "text_mpnet.npy", "text.npy"}
# The video_features library: <video>_<model>.npy, <video>_fps.npy and <video>_timestamps_ms.npy.
TIMESTAMPS = "_timestamps_ms.npy"


class NamedVideo(NamedTuple):
    id: str
    main: str  # the video or its features
    times: str | None = None  # the sidecar that says when each row starts


def video_id_of(name: str) -> str:
    """A video's id, also where it is written as a file name or in another Unicode form."""
    name = unicodedata.normalize("NFC", name)
    return name.rpartition(".")[0] if name.lower().endswith(VIDEO_SUFFIXES) else name


def name_videos(names: Collection[str], suffixes: tuple[str, ...], folder_name: str) -> Iterator[NamedVideo]:
    """The videos among a folder's files, which are given by their paths inside it, in their order.

    `names` is walked several times, and only the sidecars' names are kept. Two files may get one id.
    """
    sidecars = {name for name in names if name.endswith((TIMESTAMPS, RELEASE_TIMES))}
    release_folders, companions = _release_layout(names)

    def is_video(name: str) -> bool:
        parent, _, base = name.rpartition("/")
        if base in RELEASE_COMPANIONS or (base in companions and parent in release_folders):
            return False
        is_fps = name.endswith("_fps.npy") and name.removesuffix("_fps.npy") + TIMESTAMPS in sidecars
        return name.lower().endswith(suffixes) and name not in sidecars and not is_fps

    for name in filter(is_video, names):
        parent, _, base = name.rpartition("/")
        if base != RELEASE_FEATURES:
            yield _named_by_file(name, sidecars)
            continue
        times = posixpath.join(parent, RELEASE_TIMES)
        among_others = not parent and any(is_video(other) for other in names if other != name)
        video_id = "video" if among_others else posixpath.basename(parent) or folder_name
        yield NamedVideo(video_id_of(video_id), name, times if times in sidecars else None)


def possible_sidecars(name: str) -> list[str]:
    """The names to look for beside a file that is given on its own."""
    if name == RELEASE_FEATURES:
        return [RELEASE_TIMES]
    return [stem + TIMESTAMPS for stem in _stems(name)]


def _stems(name: str) -> list[str]:
    """The name without its suffix, and that without a model's name."""
    stem = name.rpartition(".")[0]
    video, _, model = stem.rpartition("_")
    return [stem, video] if video and "/" not in model else [stem]


def _named_by_file(name: str, sidecars: set[str]) -> NamedVideo:
    stems = _stems(name)
    if sidecars and name.lower().endswith(FEATURE_SUFFIXES):
        for stem in stems:
            if stem + TIMESTAMPS in sidecars:
                return NamedVideo(video_id_of(stem.rpartition("/")[2]), name, stem + TIMESTAMPS)
    return NamedVideo(video_id_of(stems[0].rpartition("/")[2]), name)


def _release_layout(names: Collection[str]) -> tuple[set[str], set[str]]:
    """The folders that hold a video.npy, and the other names that recur in them, such as audio.npy."""
    folders = {name.rpartition("/")[0] for name in names if f"/{name}".endswith(f"/{RELEASE_FEATURES}")}
    if not folders:
        return folders, set()
    parts = (name.rpartition("/") for name in names)
    counts = Counter(base for parent, _, base in parts if parent in folders and base != RELEASE_FEATURES)
    return folders, {base for base, count in counts.items() if count > 1}
