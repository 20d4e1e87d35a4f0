"""The files of a folder or an archive, in order of name."""

import functools
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.store import storage

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
LONGEST_HEADER = 16_384  # bytes
CURE = "Unpack it and give the folder."


class File(NamedTuple):
    name: str  # within the folder or archive
    size: int
    read: Callable[[], bytes]


def folder_files(path: str) -> list[File]:
    return [
        File(entry.name, entry.size, functools.partial(storage.read_bytes, f"{path}/{entry.name}"))
        for entry in storage.list_files(path)
    ]


def archive_files(path: str, is_wanted: Callable[[str], bool]) -> list[File]:
    """Only the wanted files are unpacked; the others read as empty."""
    members = _zip_members if path.lower().endswith(".zip") else _tar_members
    files, unpacked = {}, 0
    try:
        for count, (name, size, content) in enumerate(members(path), 1):
            unpacked += size
            limits.refuse_above(limits.ARCHIVE_FILES, count, "or more files", path, CURE)
            limits.refuse_above(limits.ARCHIVE_BYTES, unpacked, "or more bytes when unpacked", path, CURE)
            name = name.removeprefix("./")
            if content and "/." not in f"/{name}".replace("/../", "/"):
                is_read = is_wanted(name) and size <= limits.DOCUMENT_BYTES
                data = content.read(size) if is_read else b""
                files[name] = File(name, size, functools.partial(bytes, data))
    except DAMAGED as error:
        raise UserError(f"Cannot read {path}: {error}. {CURE}") from None
    return [files[name] for name in sorted(files)]


Member = tuple[str, int, IO[bytes] | None]  # a folder or a link has no content


def _zip_members(path: str) -> Iterator[Member]:
    with zipfile.ZipFile(io.BytesIO(storage.read_bytes(path))) as archive:
        for member in archive.infolist():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("its kind of compression is not read")  # these unpack without a bound
            yield member.filename, member.file_size, None if member.is_dir() else archive.open(member)


class _BoundedHeader(tarfile.TarInfo):
    """The library reads a long name whole, before it shows the member."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """Despite its name, this is the method that tarfile offers to subclasses."""
        if not self.isfile() and self.size > LONGEST_HEADER:
            raise ValueError("a file's header is too long")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_members(path: str) -> Iterator[Member]:
    with tarfile.open(fileobj=io.BytesIO(storage.read_bytes(path)), tarinfo=_BoundedHeader) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
            yield member.name, member.size, archive.extractfile(member) if member.isfile() else None
