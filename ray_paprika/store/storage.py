"""Files on a disk or in a bucket, named by string. Every write appears whole or not at all."""

import errno
import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq
import safetensors.numpy

from ray_paprika.errors import UserError
from ray_paprika.store import buckets, drafts
from ray_paprika.store.bucket_files import BucketFile, PieceReader

S3_THREADS = 16
ROW_GROUP = 1 << 17  # a writer holds one in memory


class Entry(NamedTuple):
    """A file in a folder, with what shows that it has changed."""

    name: str
    size: int
    modified_ns: int


def is_local(path: str) -> bool:
    return "://" not in path


def locate(path: str) -> tuple[pafs.FileSystem, str]:
    if is_local(path):
        return pafs.LocalFileSystem(), path
    with buckets.explained(path):
        return buckets.filesystem(path), path.partition("://")[2]


@contextmanager
def _reaching(path: str) -> Iterator[tuple[pafs.FileSystem, str]]:
    with buckets.explained(path):
        yield locate(path)


def _kind(path: str) -> pafs.FileType:
    with _reaching(path) as (filesystem, inner):
        return filesystem.get_file_info(inner).type


def exists(path: str) -> bool:
    return bool(_kind(path) != pafs.FileType.NotFound)


def is_folder(path: str) -> bool:
    return bool(_kind(path) == pafs.FileType.Directory)


def describe(path: str) -> Entry | None:
    with _reaching(path) as (filesystem, inner):
        info = filesystem.get_file_info(inner)
    return Entry(info.base_name, info.size, info.mtime_ns) if info.is_file else None


def list_files(folder: str, missing_ok: bool = False) -> list[Entry]:
    """All files below a folder except hidden ones, sorted by their path inside it."""
    if not missing_ok and not is_folder(folder):
        raise UserError(f"{folder} is not a folder. Check the path.")
    return sorted(walk(folder))


def list_folders(folder: str) -> list[str]:
    """The names of the folders directly inside one, if it exists."""
    if folder.startswith("gs://"):  # there Arrow lists only the folders that were made as such
        return sorted({entry.name.partition("/")[0] for entry in walk(folder, True) if "/" in entry.name})
    with _reaching(folder) as (filesystem, inner):
        found = filesystem.get_file_info(pafs.FileSelector(inner, allow_not_found=True))
    return sorted(info.base_name for info in found if info.type == pafs.FileType.Directory)


def walk(folder: str, hidden: bool = False) -> Iterator[Entry]:
    """The files below a folder, if it exists, in any order."""
    if not is_folder(folder):
        return iter(())
    return _walk_disk(folder, "", hidden) if is_local(folder) else _walk_bucket(folder, hidden)


def _walk_disk(folder: str, prefix: str, hidden: bool) -> Iterator[Entry]:
    # Another run may rename a draft or delete a folder meanwhile.
    with suppress(FileNotFoundError), os.scandir(folder) as items:
        for item in items:
            if item.name.startswith(".") and not hidden:
                continue
            if item.is_dir():
                yield from _walk_disk(item.path, f"{prefix}{item.name}/", hidden)
            elif item.is_file():
                with suppress(FileNotFoundError):
                    status = item.stat()
                    yield Entry(prefix + item.name, status.st_size, status.st_mtime_ns)


def _walk_bucket(folder: str, hidden: bool) -> Iterator[Entry]:
    with _reaching(folder) as (filesystem, inner):
        found = filesystem.get_file_info(pafs.FileSelector(inner, recursive=True))
    while found:  # popping frees each record as it is passed on
        info = found.pop()
        name = info.path[len(inner) + 1 :]
        if info.is_file and (hidden or "/." not in f"/{name}"):
            yield Entry(name, info.size, info.mtime_ns)


def map_on(place: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`function` of each item, where that opens a small file at `place`. Threads hide a bucket's waits."""
    if is_local(place):
        return [function(item) for item in items]
    with ThreadPoolExecutor(S3_THREADS) as pool:
        batches = itertools.batched(items, 1000)
        return [result for batch in batches for result in pool.map(function, batch)]


def map_files(function: Callable[[str], Any], paths: Sequence[str]) -> list[Any]:
    return map_on(paths[0], function, paths) if paths else []


def _open(path: str) -> pa.NativeFile:
    with _reaching(path) as (filesystem, inner):
        try:
            return filesystem.open_input_file(inner)
        except FileNotFoundError:
            raise UserError(f"{path} does not exist. Check the path.") from None


def open_file(path: str) -> Any:
    """A binary file that also has `size()` and `read_at(count, start)`."""
    return _open(path) if is_local(path) else BucketFile(path, _open(path))


@contextmanager
def open_video(path: str) -> Iterator[pa.NativeFile | PieceReader]:
    with _open(path) as file:
        if is_local(path):
            yield file
            return
        pieces = PieceReader(path, file)
        try:
            yield pieces
        finally:
            if pieces.failure:  # whatever the decoder made of the early end
                raise pieces.failure from None


def read_ahead(paths: Iterable[str]) -> None:
    """Have the disk fetch these files while the caller works on the first of them."""
    for path in filter(is_local, paths if hasattr(os, "posix_fadvise") else ()):
        with suppress(OSError), open(path, "rb", buffering=0) as file:  # reading it will report the error
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return bytes(file.read())


def read_text(path: str) -> str:
    return decode_text(path, read_bytes(path))


def decode_text(path: str, data: bytes) -> str:
    """Unicode text, with or without a byte-order mark, with any line ends."""
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: this is not Unicode text, and its code page cannot be told from the file. "
            "Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
        ) from None


def read_json(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}. Mend that place.") from None


def damaged(path: str, reason: object) -> UserError:
    """For a file that a run has stored."""
    reason = str(reason).strip().partition("\n")[0]
    return UserError(f"{path} is damaged ({reason}). Delete it, and the same command will make it again.")


def read_table(path: str, columns: list[str] | None = None) -> pa.Table:
    with open_file(path) as file:
        try:
            return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)
        except buckets.BucketError:
            raise
        except (pa.ArrowInvalid, OSError) as error:
            raise damaged(path, error) from None


def is_whole_table(path: str) -> bool:
    """Whether a Parquet file is there, with the mark that ends one."""
    try:
        with open_file(path) as file:
            return bool(file.size() > 8 and file.read_at(4, file.size() - 4) == b"PAR1")
    except UserError:
        return False


def read_arrays(path: str) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load(read_bytes(path))
    except safetensors.SafetensorError as error:
        raise damaged(path, error) from None


def content_hash(path: str | None) -> str | None:
    """A hash of a file, or of all files in a folder."""
    if path is None:
        return None
    digest = hashlib.sha256()
    for name in [f"/{entry.name}" for entry in list_files(path)] if is_folder(path) else [""]:
        digest.update(name.encode())
        with open_file(path + name) as file:
            while block := file.read(1 << 24):
                digest.update(block)
    return digest.hexdigest()


@contextmanager
def _create(path: str) -> Iterator[pa.NativeFile]:
    if not is_local(path):
        buffer = pa.BufferOutputStream()  # a stream would publish half a file when closed on an error
        yield buffer
        with _reaching(path) as (filesystem, inner), filesystem.open_output_stream(inner, None) as stream:
            stream.write(buffer.getvalue())
        return
    with _draft(path) as draft, pa.OSFile(draft, "wb") as stream:
        yield stream


@contextmanager
def _draft(path: str) -> Iterator[str]:
    """A hidden name, which becomes `path` if all goes well."""
    folder = os.path.dirname(path)
    draft = os.path.join(folder, drafts.new_name())
    try:
        os.makedirs(folder, exist_ok=True)
        yield draft
        os.replace(draft, path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"The disk that holds {folder} is full. Make room (`paprika clean` may help), "
                "and the same command goes on from here."
            ) from None
        raise
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.remove(draft)


def link(source: str, target: str) -> None:
    """A second name for a file, which takes no room where the disk has hard links."""
    if not is_local(target):
        with _reaching(target) as (filesystem, inner):
            filesystem.copy_file(locate(source)[1], inner)
        return
    with _draft(target) as draft:
        try:
            os.link(source, draft)
        except OSError:
            shutil.copyfile(source, draft)


def write_bytes(path: str, data: bytes) -> None:
    with _create(path) as stream:
        stream.write(data)


def write_json(path: str, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=1, ensure_ascii=False).encode())


def write_table(path: str, table: pa.Table, **options: Any) -> None:
    with _create(path) as stream:
        pq.write_table(table, stream, ROW_GROUP, write_page_checksum=True, **options)


def write_arrays(path: str, arrays: dict[str, np.ndarray]) -> None:
    write_bytes(path, safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}))


def delete(path: str) -> None:
    if exists(path):
        with _reaching(path) as (filesystem, inner):
            filesystem.delete_file(inner)


def delete_folder(path: str) -> None:
    if is_folder(path):
        with _reaching(path) as (filesystem, inner), suppress(FileNotFoundError):
            filesystem.delete_dir(inner)  # on GCS it ends by missing the folder's own object
