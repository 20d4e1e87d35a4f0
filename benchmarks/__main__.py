"""`python -m benchmarks [NAME ...]` prints a Markdown table. It needs up to 25 GB of temporary disk."""

import sys
import tempfile
from pathlib import Path

from benchmarks.commands import commands, inference, kitchen
from benchmarks.extraction import extraction
from benchmarks.gpu import PARTS, gpu
from benchmarks.harness import report
from benchmarks.labelling import labelling, many_steps
from benchmarks.many_videos import many_videos
from benchmarks.plan_scoring import plan_scoring
from benchmarks.search import search
from benchmarks.training import downstream, pretraining

ALL = (
    labelling,
    many_steps,
    many_videos,
    pretraining,
    downstream,
    commands,
    kitchen,
    inference,
    extraction,
    plan_scoring,
    search,
    gpu,
)
BY_NAME = {benchmark.__name__: benchmark for benchmark in (*ALL, *PARTS)}

if unknown := set(sys.argv[1:]) - BY_NAME.keys():
    sys.exit(f"No benchmark {unknown.pop()}. Choose from: {' '.join(BY_NAME)}")
report("Work", "Figure", "Detail")
report("---", "---", "---")
for name in sys.argv[1:] or [benchmark.__name__ for benchmark in ALL]:
    with tempfile.TemporaryDirectory() as folder:
        BY_NAME[name](Path(folder))
