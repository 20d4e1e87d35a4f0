"""What remains of an article once some of its steps are done."""

from collections.abc import Collection, Sequence

import numpy as np

from ray_paprika.encoders.video_encoders import VideoEncoder
from ray_paprika.planning.library import Method, Step, in_order
from ray_paprika.planning.pictures import latest_frames
from ray_paprika.timelines.timeline import Timeline

SURELY_DONE = 0.7  # stricter than a checklist, since one step wrongly taken for done drops all that it needs


def step_in_picture(steps: Sequence[str], picture_or_clip: str, encoder: VideoEncoder, seconds: float) -> int:
    """The step that looks most like the picture, or like the end of the clip."""
    crop = getattr(encoder, "crop", True)
    frames = latest_frames(picture_or_clip, seconds, encoder.frames, encoder.size, crop)
    return int(np.argmax(encoder.encode_text(steps) @ encoder.encode_video(frames[None])[0]))


def progress_in(timeline: Timeline, first_step_id: int) -> tuple[set[int], int | None]:
    """The ranks of the steps that a recording shows, and that of the one going on at its end."""
    shown = [row["step_id"] for row in timeline.checklist if row["chance_done"] >= SURELY_DONE]
    current = timeline.segments[-1]["step_id"]
    return {step - first_step_id for step in shown}, None if current is None else current - first_step_id


def past_and_remaining(
    method: Method, done: Collection[int], current: int | None
) -> tuple[list[Step], list[Step]]:
    """Of ranks in the article. The current step remains, and whatever a begun step needed is past."""
    is_current = np.array([rank == current for rank in method.ranks])
    is_begun = np.isin(method.ranks, list(done)) | is_current
    is_past = (is_begun | method.before[:, is_begun].any(1)) & ~is_current
    steps = in_order(method)
    past = [step for step in steps if is_past[step.number]]
    remaining = [step for step in steps if not is_past[step.number]]
    return past, sorted(remaining, key=lambda step: step.rank != current)
