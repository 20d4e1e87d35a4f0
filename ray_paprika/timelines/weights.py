"""The decoder's fitted numbers, all in log odds. `python -m benchmarks.timeline_weights` prints new ones."""

from typing import NamedTuple


class Cues(NamedTuple):
    """What a segment says about a step, or about a pause."""

    score: float
    fine_segments: float  # per unit of pace: the shorter the segments, the less news each one brings
    peak: float
    clear_peak: float  # per unit of clarity
    neighbours: float  # they share their errors, which must not count twice
    distinct: float
    position: float
    idle: float
    plain_look: float


class Manner(NamedTuple):
    """How a video moves between steps, against 0 for staying."""

    move: float
    slow: float  # per unit of the video's pace
    at_change: float  # per standard deviation of change in the picture
    pause: float
    after_pause: float
    resume: float  # the step before the pause
    follow: float  # the step that is written next
    distance: float  # per log distance in the article
    late_start: float  # per log rank of the first step
    setting: float


class Recall(NamedTuple):
    """What the decoder that remembers makes of the steps that are done."""

    first_time: float  # a step that is not yet done
    late: float  # a step that a done one needed
    many_skipped: float  # per log factorial of the steps left undone


class Blend(NamedTuple):
    """How the two decoders and the model are joined."""

    faith: float  # in the decoder that remembers
    faith_in_order: float  # per unit of `Evidence.in_order`
    faith_usual_order: float  # the same, of the corpus
    faith_clarity: float
    decoder_power: float
    model_power: float
    # Each decoder's log odds that a step was done are scaled and shifted.
    faithful_scale: float
    faithful_shift: float
    loose_scale: float
    loose_shift: float
    loose_setting: float
    shortfall: float
    faintness: float


class Merits(NamedTuple):
    """What speaks for an article."""

    coverage: float
    explained: float
    setting: float
    belief: float


class Weights(NamedTuple):
    cues: Cues
    loose: Manner  # any steps, any number of times: the video is another version of the task
    faithful: Manner  # each step about once, and after its preconditions
    recall: Recall
    blend: Blend
    unfinished: Manner  # these three stand in for the last three where a video may stop early
    unfinished_recall: Recall
    unfinished_blend: Blend
    merits: Merits
    merits_with_model: Merits

    def for_video(self, whole: bool) -> tuple[Manner, Recall, Blend]:
        if whole:
            return self.faithful, self.recall, self.blend
        return self.unfinished, self.unfinished_recall, self.unfinished_blend


FITTED = Weights(
    cues=Cues(
        score=0.84,
        fine_segments=-0.24,
        peak=0.27,
        clear_peak=0.21,
        neighbours=-0.11,
        distinct=0.14,
        position=-0.41,
        idle=0.18,
        plain_look=0.26,
    ),
    loose=Manner(
        move=-1.9,
        slow=-0.51,
        at_change=-0.63,
        pause=3.98,
        after_pause=0.63,
        resume=0.22,
        follow=-0.13,
        distance=-0.64,
        late_start=-0.59,
        setting=0.58,
    ),
    faithful=Manner(
        move=-4.25,
        slow=-0.76,
        at_change=0.75,
        pause=2.82,
        after_pause=1.22,
        resume=-1.59,
        follow=0.48,
        distance=-0.44,
        late_start=-1.0,
        setting=0.06,
    ),
    recall=Recall(first_time=5.09, late=-1.37, many_skipped=-0.12),
    blend=Blend(
        faith=-2.6,
        faith_in_order=0.17,
        faith_usual_order=1.71,
        faith_clarity=3.31,
        decoder_power=0.79,
        model_power=0.2,
        faithful_scale=0.92,
        faithful_shift=1.41,
        loose_scale=0.27,
        loose_shift=-0.25,
        loose_setting=0.62,
        shortfall=-3.39,
        faintness=-2.69,
    ),
    unfinished=Manner(
        move=-4.43,
        slow=-0.19,
        at_change=0.6,
        pause=2.84,
        after_pause=1.06,
        resume=-0.45,
        follow=-0.48,
        distance=-3.0,
        late_start=-1.94,
        setting=-0.02,
    ),
    unfinished_recall=Recall(first_time=2.84, late=-0.11, many_skipped=-0.05),
    unfinished_blend=Blend(
        faith=0.31,
        faith_in_order=0.75,
        faith_usual_order=0.17,
        faith_clarity=1.74,
        decoder_power=0.69,
        model_power=0.54,
        faithful_scale=0.83,
        faithful_shift=-0.24,
        loose_scale=0.97,
        loose_shift=-2.51,
        loose_setting=1.44,
        shortfall=-1.1,
        faintness=-1.13,
    ),
    merits=Merits(coverage=2.77, explained=8.29, setting=0.65, belief=0.0),
    merits_with_model=Merits(coverage=2.6, explained=1.46, setting=-0.21, belief=0.91),
)
