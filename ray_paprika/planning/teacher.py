"""Pseudo labels: a teacher model rewrites a video's generic plan into one specific to the video."""

import re
from collections.abc import Sequence

from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import Chat, Prompt, listed_steps, numbered

REWRITING = """{video}

The video's objective is: {objective}. Its steps, in general words:
{steps}

Rewrite each step, in the same order, with the materials and tools that this video uses.
Then list the keywords, mostly materials, that set this video apart. Answer in this form:
1. first step
2. second step
Keywords: first keyword, second keyword"""

KEYWORDS = re.compile(r"^\W*keywords\W*:[* ]*(.+)$", re.IGNORECASE | re.MULTILINE)


def read_label(reply: str, generic: Plan, teacher_name: str) -> Plan | None:
    """The pseudo label in a reply, or None if it lacks steps or keywords, or only repeats the form."""
    found = KEYWORDS.search(reply)
    listed = [word.strip(" .") for word in found[1].split(",")] if found else []
    keywords = list(dict.fromkeys(filter(None, listed)))
    steps = listed_steps(KEYWORDS.sub("", reply))
    if not steps or not keywords or "first step" in steps or "first keyword" in keywords:
        return None
    return generic.model_copy(
        update={"steps": steps, "keywords": keywords, "model_labelled_by": teacher_name}
    )


def rewrite(videos: Sequence[tuple[Plan, Prompt]], teacher: Chat, teacher_name: str) -> list[Plan | None]:
    """A pseudo label for each generic plan and the description of its video."""
    prompts = [
        Prompt(
            REWRITING.format(video=video.text, objective=plan.objective, steps=numbered(plan.steps)),
            video.pictures,
        )
        for plan, video in videos
    ]
    return [
        read_label(reply, plan, teacher_name)
        for reply, (plan, _) in zip(teacher(prompts), videos, strict=True)
    ]
