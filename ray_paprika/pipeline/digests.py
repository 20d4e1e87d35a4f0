"""What a file holds, as a short hash, so that neither its place nor its date ever causes work.

Hashes are remembered in `<output>/digests/` by name, size and date: a touched or copied file is hashed again.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ray_paprika.readers import hdf5
from ray_paprika.readers.listing import BATCH, Files, VideoFile
from ray_paprika.readers.naming import VIDEO_SUFFIXES
from ray_paprika.runtime import allowance, session
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.schema import Config
from ray_paprika.store import bucket_files, storage
from ray_paprika.store.fingerprints import fingerprint

BLOCK_BYTES = 1 << 20
VIDEO_BLOCK_BYTES = 1 << 16
VIDEO_BLOCKS = 4  # in a bucket, each is a request
# These often hold pictures at a fixed bit rate, so that an edit may move nothing.
FIXED_RATE_SUFFIXES = (".avi", ".mxf", ".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts")
FIXED_RATE_BLOCKS = 16
FILES_PER_THREAD = 100
REMEMBERED = pa.schema({"name": pa.string(), "stamp": pa.string(), "digest": pa.string()})


def file_digest(file: VideoFile) -> str:
    digest = xxhash.xxh3_64()
    for path in filter(None, (file.path, file.times_path)):
        for block in _telling_bytes(path):
            digest.update(block)
    return digest.hexdigest()


def _telling_bytes(path: str) -> Iterator[bytes]:
    """All of a file; but of a large video its size and some blocks, since an edit moves all that follows."""
    if hdf5.MEMBER.fullmatch(path):
        yield from hdf5.telling_bytes(path)
        return
    with storage.open_file(path) as file:
        size = file.size()
        yield size.to_bytes(8)
        if path.lower().endswith(VIDEO_SUFFIXES) and size > BLOCK_BYTES:
            blocks = FIXED_RATE_BLOCKS if path.lower().endswith(FIXED_RATE_SUFFIXES) else VIDEO_BLOCKS
            for number in range(blocks):
                yield file.read_at(VIDEO_BLOCK_BYTES, (size - VIDEO_BLOCK_BYTES) * number // (blocks - 1))
        else:
            step = BLOCK_BYTES if storage.is_local(path) else bucket_files.PIECE_BYTES
            for start in range(0, size, step):
                yield file.read(min(step, size - start))


def with_digests(config: Config, files: Files) -> Files:
    """The files, with a column `digest`."""
    path = f"{config.output}/digests/{fingerprint(way_to(config, files.folder))}.parquet"
    known = storage.read_table(path) if storage.is_whole_table(path) else REMEMBERED.empty_table()

    rows = pc.index_in(files.table["name"], known["name"].combine_chunks())
    unchanged = pc.equal(files.table["stamp"], known["stamp"].take(rows)).fill_null(False)
    digests = known["digest"].take(rows).combine_chunks()
    if changed := files.where(~unchanged.to_numpy()):
        fresh = _hash_all(config, changed)
        digests = pc.replace_with_mask(digests, pc.invert(unchanged).combine_chunks(), fresh)
        outdated = pc.is_in(known["name"], changed.table["name"].combine_chunks())
        added = pa.table([changed.table["name"], changed.table["stamp"], fresh], REMEMBERED.names)
        storage.write_table(path, pa.concat_tables([known.filter(pc.invert(outdated)), added]))
    return Files(files.folder, files.table.append_column("digest", digests))


def way_to(config: Config, folder: str) -> str:
    """A name for a folder that stays the same when the project moves."""
    on_disk = storage.is_local(folder) and storage.is_local(config.output)
    return os.path.relpath(folder, config.output) if on_disk else folder


def identities(ids: pa.ChunkedArray, digests: pa.ChunkedArray) -> pa.Array:
    """A video is the same as long as its id and its content are."""
    return pc.binary_join_element_wise(ids, digests, "/").combine_chunks()


def joint_digest(files: Files) -> str:
    """One hash of all ids and digests."""
    digest = xxhash.xxh3_64()
    for batch in files.table.select(["id", "digest"]).to_batches(BATCH):
        for video, content in zip(*batch.to_pydict().values(), strict=True):
            digest.update(f"{video}/{content}\0".encode())
    return digest.hexdigest()


def _hash_all(config: Config, files: Files) -> pa.Array:
    batches = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
    if session.has_cluster() and len(batches) > 1:
        return pa.concat_arrays(run_tasks(config, "Hashing files", _hash_batch, batches))
    return pa.concat_arrays([_hash_batch(batch) for batch in batches])


def _hash_batch(files: Files) -> pa.Array:
    def hash_run(start: int) -> list[str]:
        return [file_digest(file) for file in listed[start : start + FILES_PER_THREAD]]

    listed = list(files)
    threads = allowance.cpus() if storage.is_local(files.folder) else storage.S3_THREADS
    with ThreadPoolExecutor(threads) as pool:
        runs = pool.map(hash_run, range(0, len(listed), FILES_PER_THREAD))
        return pa.array([digest for run in runs for digest in run], pa.string())
