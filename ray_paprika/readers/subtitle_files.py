"""Which subtitle file belongs to which video. This goes by names alone."""

import functools
import re
from collections import Counter
from collections.abc import Container, Iterable
from typing import NamedTuple

from ray_paprika import console
from ray_paprika.errors import listing
from ray_paprika.readers.naming import video_id_of
from ray_paprika.store import storage

# Whisper writes one transcript in several formats. Of equal files, the earlier format here is read.
SUFFIXES = (".vtt", ".srt", ".json", ".json3", ".sbv", ".tsv", ".csv", ".xlsx")
UNREAD_SUFFIXES = (
    ".ass",
    ".ssa",
    ".sub",
    ".smi",
    ".ttml",
    ".dfxp",
    ".srv1",
    ".srv2",
    ".srv3",
    ".lrc",
    ".txt",
)
SHOWN_FILES = 10
FLAGS = {"auto", "cc", "default", "forced", "orig", "sdh"}
LANGUAGE_TAG = re.compile(r"([a-z]+)([-_][\w-]+| ?\(.*\))?")  # en, pt-BR, zh_Hans, en-orig, English (US)


class Matches(NamedTuple):
    files: dict[str, str]  # video → the name of its file
    other_language: dict[str, str]  # video → its language, where that is not the wanted one
    unmatched: list[str]  # files that name no video
    unread: list[str]  # files of a format that is not read, where the video has no other


class _Candidate(NamedTuple):
    video: str
    language: str  # '' where the name gives none
    tags: str


def find_subtitles(folder: str, videos: Container[str], language: str) -> dict[str, storage.Entry]:
    """The file of each video that has one. Warns of what a user would not expect."""
    entries = {entry.name: entry for entry in storage.walk(folder)}
    found = match_files(sorted(entries), videos, language)
    if found.unmatched:
        console.warn(
            f"These files in {folder} match no video. Name each <video>.srt or <video>.<language>.srt:"
            f"{listing(found.unmatched, SHOWN_FILES)}"
        )
    if found.unread:
        console.warn(
            f"These files in {folder} are in a format that is not read. Convert them to SRT or WebVTT:"
            f"{listing(found.unread, SHOWN_FILES)}"
        )
    if languages := Counter(found.other_language.values()):
        counts = ", ".join(f"{count:,} in {code}" for code, count in languages.most_common())
        console.warn(
            f"Some videos have no subtitles in {language}, so others are used: {counts}. "
            "Check that your text model reads them, and set corpus.subtitle_language."
        )
    return {video: entries[name] for video, name in found.files.items()}


def match_files(names: Iterable[str], videos: Container[str], language: str) -> Matches:
    """Each video's best file: `language`, else one with no language in its name, else any."""
    wanted = _language(language.casefold()) or language
    best: dict[str, tuple[tuple[bool, bool, bool, bool, int], str, str]] = {}
    unmatched, unread = [], {}
    for name in names:
        stem, _, suffix = name.rpartition(".")
        suffix = f".{suffix.lower()}"
        if suffix not in SUFFIXES + UNREAD_SUFFIXES:
            continue
        found = _candidate(stem, videos)
        if suffix in UNREAD_SUFFIXES:
            if found:
                unread[name] = found.video
        elif not found:
            unmatched.append(name)
        else:
            partial = "forced" in found.tags  # only the lines in another tongue
            translated = "orig" not in found.tags and found.language != wanted
            rank = partial, found.language != wanted, bool(found.language), translated, SUFFIXES.index(suffix)
            entry = rank, name, found.language
            best[found.video] = min(entry, best.get(found.video, entry))
    return Matches(
        {video: name for video, (_, name, _) in best.items()},
        {video: code for video, (_, _, code) in best.items() if code not in ("", wanted)},
        unmatched,
        [name for name, video in unread.items() if video not in best],
    )


def _candidate(stem: str, videos: Container[str]) -> _Candidate | None:
    """From `<video>`, `<video>.<tags>`, `<video>_<language>`, `<video>/<tags>` or `<language>/<video>`."""
    *folders, base = stem.split("/")
    folder = folders[-1] if folders else ""
    if (video := video_id_of(base)) in videos:
        return _Candidate(video, _language(folder.casefold()) or "", "")
    # The longest id wins, so that `lesson.2.en` is never taken for `lesson`.
    cuts = [cut.start() for cut in re.finditer(r"[._ -]", base)]
    for video, tags in [*((base[:cut], base[cut:]) for cut in reversed(cuts)), (folder, f".{base}")]:
        video, tags = video_id_of(video), tags.casefold()
        if video in videos and (code := _language_in(tags)) is not None:
            return _Candidate(video, code, tags)
    return None


def _language_in(tags: str) -> str | None:
    """The language in `.en.forced` or `_de`, '' if there are only flags, and None if these are no tags."""
    words = [word for word in tags[1:].split(".") if word not in FLAGS]
    if not words:
        return ""
    code = _language(words[0])
    if not code and tags[0] == "." and re.fullmatch(r"[a-z]{2,3}(-[\w-]+)?", words[0]):
        code = words[0].partition("-")[0]  # a rare or a retired code, such as YouTube's `fil` and `iw`
    return code if len(words) == 1 else None


@functools.lru_cache(maxsize=1024)
def _language(tag: str) -> str | None:
    """`de`, from `de`, `de-at`, `deu`, `ger` or `german`."""
    if not (parts := LANGUAGE_TAG.fullmatch(tag)):
        return None
    import pycountry

    for field in ("alpha_2", "alpha_3", "bibliographic", "name"):
        if code := getattr(pycountry.languages.get(**{field: parts[1]}), "alpha_2", None):
            return str(code)
    return None
