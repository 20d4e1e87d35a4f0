"""Plans, and their JSON Lines files."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict, ValidationError

from ray_paprika.errors import UserError
from ray_paprika.readers.articles.article import has_words
from ray_paprika.settings.base import resolve_path
from ray_paprika.store import storage


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: str
    objective: str = ""
    keywords: list[str] = []
    image: str | None = None
    steps: list[str]
    generic: list[str] = []  # the steps to start from, in place of an article
    model_labelled_by: str | None = None  # the teacher, when the steps are a pseudo label

    @property
    def is_empty(self) -> bool:
        return not any(map(has_words, self.steps))

    def with_steps(self, steps: list[str]) -> "Plan":
        return self.model_copy(update={"steps": steps})


def by_objective(plans: Iterable[Plan]) -> defaultdict[str, list[Plan]]:
    groups = defaultdict(list)
    for plan in plans:
        groups[plan.objective].append(plan)
    return groups


def read_plans(path: str) -> list[Plan]:
    """The plans of a file. A picture's path is relative to that file."""
    plans: dict[str, Plan] = {}
    for number, line in enumerate(storage.read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            plan = Plan.model_validate_json(line)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(
                f"{path}, line {number}: {': '.join([*map(str, problem['loc']), problem['msg']])}\n"
                'Write one plan a line, such as {"id": "a", "steps": ["boil water", "add tea"]}.'
            ) from error
        if plan.id in plans:
            raise UserError(
                f"{path}, line {number}: the id {plan.id!r} is used twice. Give each plan its own."
            )
        if plan.image and storage.is_local(plan.image):
            image = resolve_path(posixpath.join(posixpath.dirname(path), plan.image))
            plan = plan.model_copy(update={"image": image})
        plans[plan.id] = plan
    return list(plans.values())


def write_plans(path: str, plans: Iterable[Plan]) -> None:
    lines = [plan.model_dump_json(exclude_defaults=True) + "\n" for plan in plans]
    storage.write_bytes(path, "".join(lines).encode())
