"""Extracted features under their videos' names: `<output>/extract/<source>/features/<video>.npz`."""

import pyarrow as pa

from ray_paprika.pipeline.digests import way_to
from ray_paprika.pipeline.extract import Extraction
from ray_paprika.pipeline.sources import Selection
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint


def extract_by_name(config: Config, selection: Selection) -> tuple[str, list[str], list[str]]:
    """The folder, the paths of the videos that are in it, and a line for each that cannot be decoded."""
    selection.identify(config)
    files = selection.files
    extraction = Extraction(config, str(config.encoder_name), selection.source.segment_seconds)
    failures = extraction.run(selection.name, files)
    listed = list(zip(files, files.table["digest"].to_pylist(), strict=True))
    wanted = {f"{file.id}.npz": digest for file, digest in listed if digest not in failures}

    key = fingerprint([extraction.encoder, extraction.seconds, way_to(config, files.folder)])
    place = f"{config.output}/extract/{key}"
    link_by_name(extraction.folder, wanted, place)
    problems = [f"{file.path}: {failures[digest]}" for file, digest in listed if digest in failures]
    return f"{place}/features", [file.path for file, digest in listed if digest not in failures], problems


def link_by_name(by_digest: str, wanted: dict[str, str], place: str) -> None:
    """Make each name in `<place>/features` hold its digest's features. A record says what each held."""
    folder, record = f"{place}/features", f"{place}/digests.parquet"
    rows = storage.read_table(record).to_pylist() if storage.is_whole_table(record) else []
    before = {row["name"]: row["digest"] for row in rows}
    sizes = {entry.name: entry.size for entry in storage.walk(folder)}
    true_sizes = {entry.name: entry.size for entry in storage.walk(by_digest)}
    for name in before.keys() - wanted.keys():
        storage.delete(f"{folder}/{name}")
    stale = [
        name
        for name, digest in wanted.items()
        if (before.get(name), sizes.get(name)) != (digest, true_sizes[f"{digest}.npz"])
    ]
    storage.map_on(
        folder, lambda name: storage.link(f"{by_digest}/{wanted[name]}.npz", f"{folder}/{name}"), stale
    )
    storage.write_table(record, pa.table({"name": list(wanted), "digest": list(wanted.values())}))
