"""The `next` objective: the node that the video goes on to."""

import numpy as np
import pyarrow as pa

from ray_paprika.labels.columns import Column
from ray_paprika.readers.shards import from_list_column


def next_node(table: pa.Table) -> Column:
    """For each segment, the first other node later in its video. A video's last run has none."""
    rows, nodes = from_list_column(table["vnm"])
    best = nodes[np.diff(rows, prepend=-1) > 0]
    starts_video = table["segment"].to_numpy() == 0
    run_starts = np.flatnonzero(starts_video | (np.diff(best, prepend=-1) != 0))
    following = np.searchsorted(run_starts, np.arange(len(best)), side="right")
    rows = np.flatnonzero(following < len(run_starts))
    later = run_starts[following[rows]]
    # The background node is no class here; it is the only one that brings no task.
    has_task = np.isin(later, from_list_column(table["vtm_wikihow"])[0])
    kept = has_task & ~starts_video[later]
    return rows[kept], best[later[kept]]
