"""A document as a tree of sections, each with the role that its heading gives or its parent passes down."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ray_paprika.readers.articles.document import COLONS, LABEL, Block, Heading, Items, Paragraph
from ray_paprika.readers.articles.shapes import are_amounts, are_sentences, is_sentence, lead_ins
from ray_paprika.readers.articles.vocabulary import (
    Role,
    count_words,
    hinted_role,
    names_a_part,
    opens_as_an_aside,
    role_of,
)


@dataclass(eq=False)
class Section:
    heading: str
    level: int
    role: Role = Role.OPEN
    blocks: list[Block] = field(default_factory=list)  # above its first subsection
    children: list["Section"] = field(default_factory=list)

    def walk(self) -> Iterator["Section"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def lists(self) -> list[Items]:
        return [block for block in self.blocks if isinstance(block, Items) and block.texts]

    @property
    def paragraphs(self) -> list[Paragraph]:
        return [block for block in self.blocks if isinstance(block, Paragraph)]


def outline(blocks: list[Block]) -> Section:
    path = [Section("", -1)]
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        if isinstance(block, Paragraph) and _is_label(block, following, path[-1]):
            block = Heading(block.text, LABEL)
        if isinstance(block, Heading):
            while path[-1].level >= block.level:
                path.pop()
            path[-1].children.append(section := Section(block.text, block.level))
            path.append(section)
        else:
            path[-1].blocks.append(block)
    return path[0]


def assign_roles(parent: Section) -> None:
    """Give every section below its role. Steps that resume after an interruption get a section back."""
    children: list[Section] = []
    running = parent.role  # of the text that a label such as "Note:" interrupts
    for child in parent.children:
        is_label = child.level == LABEL
        inherited = running if is_label else parent.role
        if is_label and children and children[-1].role is Role.SUPPLIES and _lists_more_supplies(child):
            inherited = Role.SUPPLIES
        child.role = _role(child, inherited)
        if is_label and child.role is Role.STEPS:
            running = Role.STEPS
        children.append(child)
        if resumed := _cut_resumed_steps(child):
            children.append(Section("", child.level, running, resumed))
        assign_roles(child)
    parent.children = children


def _is_label(paragraph: Paragraph, following: Block | None, current: Section) -> bool:
    """A bold line, or a short one that ends in a colon and so may end a list of supplies or notes."""
    text = paragraph.text
    if paragraph.bold and count_words(text) <= 6 and not is_sentence(text):
        return True
    if not text.endswith(COLONS) or not isinstance(following, Items):
        return False
    if names_a_part(text):
        return True
    if hinted_role(text) is Role.STEPS:
        return not are_amounts(following)
    if hinted_role(text) is not Role.OPEN and count_words(text) <= 2:
        return True
    ends_a_label = current.level == LABEL and role_of(current.heading) in (Role.SUPPLIES, Role.ASIDE)
    return ends_a_label and bool(current.blocks) and not are_amounts(following)


def _lists_more_supplies(label: Section) -> bool:
    return (
        bool(label.lists)
        and (names_a_part(label.heading) or are_amounts(label.lists[0]))
        and not label.lists[0].numbered
    )


def _role(section: Section, inherited: Role) -> Role:
    known, hinted = role_of(section.heading), hinted_role(section.heading)
    if known is Role.SUPPLIES and inherited is Role.STEPS and _instructs(section):
        return inherited
    if known is not Role.OPEN:
        return known
    if opens_as_an_aside(section.heading):
        return Role.ASIDE
    if inherited is not Role.OPEN:
        return inherited
    if hinted is Role.SUPPLIES and _instructs(section):  # "Mix the dry ingredients"
        return inherited
    return hinted


def _instructs(section: Section) -> bool:
    lists = [block for block in section.lists if not are_amounts(block)]
    is_phrase = role_of(section.heading) is Role.OPEN and count_words(section.heading) > 2
    if role_of(section.heading) is Role.OPEN and any(
        count_words(p.text) > 5 for p in lead_ins(section.blocks)
    ):
        return True
    return bool(lists) and all(block.numbered if is_phrase else are_sentences(block.texts) for block in lists)


def _cut_resumed_steps(section: Section) -> list[Block]:
    """Remove and return what follows supplies or a note without a heading of its own."""
    if section.role not in (Role.SUPPLIES, Role.ASIDE):
        return []
    ends_early = section.role is Role.SUPPLIES or section.level == LABEL
    after_a_list = False
    for index, block in enumerate(section.blocks):
        resumes = False
        if isinstance(block, Items) and block.start is not None and not are_amounts(block):
            follows = after_a_list or (index > 0 and section.level == LABEL)
            resumes = (block.start > 1 and not after_a_list) or (ends_early and follows and block.start == 1)
        elif isinstance(block, Paragraph):
            is_last_part = not any(isinstance(b, Items) for b in section.blocks[index + 1 : index + 20])
            resumes = section.role is Role.SUPPLIES and after_a_list and is_last_part
        if resumes:
            section.blocks, rest = section.blocks[:index], section.blocks[index:]
            return rest
        after_a_list = after_a_list or isinstance(block, Items)
    return []
