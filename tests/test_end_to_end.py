"""The demo, and one kill, through the command line. test_failures.py has the slower failures."""

from pathlib import Path

import pytest
from processes import MATCHES, stamps, started
from support import label_rows, paprika_json, wait_for

import ray_paprika


@pytest.mark.slow
def test_the_demo_runs_and_leaves_nothing_to_do_or_to_clean(tmp_path):
    result = paprika_json("demo", cwd=tmp_path)
    assert result["gained"]
    assert Path(result["model"], "adapter.safetensors").exists()
    assert {row["features"] for row in result["accuracy"]} == {"raw", "untrained", "pretrained"}
    assert not [row for row in ray_paprika.status(result["config"])["stages"] if row["would_run"]]
    assert not ray_paprika.clean(result["config"])["unused"]


def test_labelling_that_is_killed_goes_on_to_the_same_labels(project, in_place):
    output, small = project.parent / "out", "corpus.shard_segments=1"
    with started("label", project, small, "resources.actors=1"):
        wait_for(lambda: stamps(output, MATCHES))
    kept = stamps(output, "pool/*/*/*.parquet")
    assert not stamps(output, "labels/*/manifest.json")
    resumed = ray_paprika.label(project, small)
    assert kept.items() <= stamps(output, "pool/*/*/*.parquet").items()
    assert label_rows(resumed) == label_rows(ray_paprika.label(project, f"output={project.parent}/fresh"))
