"""What a language model is shown, and how a list of steps is read out of its reply."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from PIL.Image import Image

LIST_MARK = re.compile(r"^\s*(?:[-*•]\s|(?:step\s*)?\d+[.):](?!\d))\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Prompt:
    text: str
    pictures: Sequence["Image"] = ()


class Reply(NamedTuple):
    text: str
    is_cut: bool  # the model had not finished


Chat = Callable[[Sequence[Prompt]], list[str]]  # one reply to each prompt


def numbered(steps: Sequence[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, start=1))


def listed_steps(reply: str) -> list[str]:
    """The items of the numbered or bulleted list in a reply, without the talk around it."""
    items = (LIST_MARK.sub("", line).strip() for line in reply.splitlines() if LIST_MARK.match(line))
    return [item for item in items if item]
