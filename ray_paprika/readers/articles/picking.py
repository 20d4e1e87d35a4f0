"""Picks the steps from one article's tree. The surest evidence is tried first, and a guess says so."""

from typing import NamedTuple

from ray_paprika.readers.articles import shapes
from ray_paprika.readers.articles.contents import (
    bullet_lists,
    bulleted_steps,
    listed_steps,
    numbered_in,
    numbered_steps,
    paragraph_steps,
    table_doubt,
)
from ray_paprika.readers.articles.document import COLONS, LABEL, Items, Paragraph
from ray_paprika.readers.articles.markers import Markers
from ray_paprika.readers.articles.outline import Section
from ray_paprika.readers.articles.vocabulary import Role, count_words, names_a_part, names_the_method, role_of

CURE = "Number the steps under a heading such as Steps"


class Pick(NamedTuple):
    steps: list[str]
    doubt: str = ""


def pick_steps(root: Section, markers: Markers) -> Pick:
    has_method = any(names_the_method(section.heading) for section in root.walk() if section is not root)
    sections = _candidates(root, within_asides=False)
    if not any(section.role is Role.STEPS for section in sections):
        sections = _candidates(root, within_asides=True)
    _drop_lists_of_names(sections)
    headings = _step_headings(sections, markers)
    pick = Pick(headings if len(headings) > 1 else [])
    if not pick.steps and has_method:
        pick = _named_steps(sections, markers)
    if not pick.steps:
        pick = _unnamed_steps(root, sections, markers)
    if not pick.steps:
        return Pick(headings)
    return Pick(pick.steps, f"{pick.doubt}. {CURE}" if pick.doubt else "")


def _candidates(section: Section, within_asides: bool) -> list[Section]:
    """The sections that may hold steps, in written order."""
    if section.role is Role.ASIDE and not within_asides:
        return []
    below = [one for child in section.children for one in _candidates(child, within_asides)]
    return [section, *below] if section.role in (Role.STEPS, Role.OPEN) else below


def _drop_lists_of_names(sections: list[Section]) -> None:
    """Where instructions begin with a capital, "cake" and "scones" are none."""
    if any(shapes.is_capitalised(block) for section in sections for block in section.lists):
        for section in sections:
            is_introduced = section.paragraphs or (
                section.level == LABEL and not names_the_method(section.heading)
            )
            suspects = [
                b for b in section.lists if section.role is Role.OPEN or (is_introduced and not b.numbered)
            ]
            names = {id(block) for block in suspects if shapes.are_lower_case_names(block)}
            section.blocks = [block for block in section.blocks if id(block) not in names]


def _step_headings(sections: list[Section], markers: Markers) -> list[str]:
    """Headings that read "Step 1: ...". They rank above any list below them."""
    found = [(section, markers.find(section.heading)) for section in sections[1:]]
    return [marker.rest or _opening(section) for section, marker in found if marker and marker.says_step]


def _opening(section: Section) -> str:
    """The step under a heading that is only its number."""
    for part in section.walk():
        if part is not section and part.heading:
            return part.heading
        for block in part.blocks:
            if isinstance(block, Paragraph | Items):
                return block.text if isinstance(block, Paragraph) else " ".join(block.texts)
    return ""


def _named_steps(sections: list[Section], markers: Markers) -> Pick:
    """The steps under a heading such as "Method"."""
    named = [section for section in sections if section.role is Role.STEPS]
    if not any(numbered_steps(section) or bulleted_steps(section) for section in named):
        headings = _numbered_headings(named, markers).steps or _plain_headings(named)
        others = [section for section in sections[1:] if section not in named]
        if not headings and any(numbered_steps(section) for section in others):
            return _from_numbers(sections, mixed_with_prose=True)
        if not headings and any(shapes.lead_ins(section.blocks) for section in others):
            return _from_prose(sections[1:], is_clear=False)
        return Pick(headings) if headings else _from_prose(named, is_clear=True)

    headings = _numbered_headings(named, markers).steps
    if len(headings) > 2 * sum(bool(listed_steps(section)) for section in named):
        return Pick(headings)  # the few lists are details
    return _from_named_lists(sections)


def _from_named_lists(sections: list[Section]) -> Pick:
    method = {part for section in sections if names_the_method(section.heading) for part in section.walk()}
    is_numbered = any(map(numbered_steps, method))
    steps: list[str] = []
    doubt = ""
    for section in sections:
        numbered, bulleted = numbered_steps(section), bulleted_steps(section)
        place = f"under {section.heading!r}" if section.heading else "outside the steps' heading"
        if section.role is Role.OPEN:
            if steps and numbered and any(block.start == len(steps) + 1 for block in section.lists):
                steps += numbered  # the numbering goes on under another heading
            elif numbered:
                doubt = f"the numbered list {place} was left out"
            continue
        # Bullets beside numbered steps are remarks. Under a separate "Preparation" they are often supplies.
        if numbered or (is_numbered and section.heading and section not in method):
            steps += numbered
            if shapes.mean_words(bulleted) > 3:
                doubt = f"the bullets {place} were left out"
        else:
            if shapes.mean_words(steps) > 3 and any(shapes.mean_words(b.texts) < 1.5 for b in section.lists):
                doubt = f"the short bullets {place} were taken for steps"
            steps += bulleted
        if _is_mostly_prose(section, numbered + bulleted):
            doubt = f"the paragraphs {place} were left out"
        doubt = doubt or table_doubt(section)
    return Pick(steps, doubt)


def _is_mostly_prose(section: Section, listed: list[str]) -> bool:
    if (section.children and not listed) or section.heading.endswith("?") or not section.heading:
        return False
    prose = sum(count_words(paragraph.text) for paragraph in section.paragraphs)
    return not numbered_steps(section) and prose > 2 * sum(map(count_words, listed))


def _unnamed_steps(root: Section, sections: list[Section], markers: Markers) -> Pick:
    """The steps of a document in which no heading says where they all are."""
    lead_ins = sum(len(shapes.lead_ins(section.blocks)) for section in sections)
    if any(map(numbered_steps, sections)):
        return _from_numbers(sections, mixed_with_prose=lead_ins > 1)
    if (headings := _numbered_headings(sections, markers)).steps:
        return headings
    named = [section for section in sections if section.role is Role.STEPS]
    bulleted = [section for section in sections if bulleted_steps(section)]
    if _is_prose_with_supplies(sections, lead_ins):
        is_clear = _lead_ins_instruct(sections) and (
            lead_ins > 1 or (_opens_with_lead_in(sections) and not bulleted)
        )
        return _from_prose(sections, is_clear=is_clear)
    if bulleted:
        return _from_bullets(sections, bulleted)
    if any(section.paragraphs for section in named):
        return _from_prose(named, is_clear=not any(s.paragraphs for s in sections[1:] if s not in named))
    if _has_supplies(root):  # else it is some other kind of text
        return _from_prose([s for s in sections[1:] if s.paragraphs] or sections, is_clear=False)
    return Pick([])


def _has_supplies(root: Section) -> bool:
    return any(one.role is Role.SUPPLIES or any(map(shapes.are_amounts, one.lists)) for one in root.walk())


def _from_numbers(sections: list[Section], mixed_with_prose: bool) -> Pick:
    if mixed_with_prose:
        steps = [step for section in sections for step in numbered_steps(section) or paragraph_steps(section)]
        return Pick(steps, "it mixes numbered steps with instructions in paragraphs")
    holders = [section for section in sections if numbered_steps(section)]
    steps = [step for section in holders for step in numbered_steps(section)]
    lists = [(one, block) for one in holders for block in one.blocks if numbered_in(block, one.role)]
    for section, block in lists[1:]:
        starts_again = not isinstance(block, Items) or block.start == 1
        if starts_again and section.role is Role.OPEN:
            return Pick(
                steps, f"{len(lists)} numbered lists under no known heading were read as one procedure"
            )
    for section in sections:
        bulleted = bulleted_steps(section)
        is_wordier = shapes.mean_words(bulleted) > 2 * shapes.mean_words(steps) and len(bulleted) > 1
        if section not in holders and section.heading and (is_wordier or len(bulleted) > 2 * len(steps)):
            return Pick(steps, f"the bullets under {section.heading!r} were left out")
    return Pick(steps, next(filter(None, map(table_doubt, holders)), ""))


def _from_bullets(sections: list[Section], holders: list[Section]) -> Pick:
    if any(section.role is Role.STEPS for section in holders):
        first = next(n for n, section in enumerate(holders) if section.role is Role.STEPS)
        holders = holders[first:]
    lists = [block for section in holders for block in bullet_lists(section)]
    lengths = [shapes.mean_words(block.texts) for block in lists]
    # Names of things are much shorter than instructions.
    kept = [block for block, words in zip(lists, lengths, strict=True) if words > min(3, max(lengths) / 2)]
    steps = [step for block in kept for step in block.texts]
    if all(section.role is Role.STEPS for section in holders):
        return Pick([step for block in lists for step in block.texts])
    if len(lists) > 1:
        return Pick(steps, f"{len(kept)} of its {len(lists)} bulleted lists were taken for the steps")
    prose = [step for section in sections for step in paragraph_steps(section)]
    if sum(map(count_words, prose)) > sum(map(count_words, steps)):
        steps = prose if lengths[0] <= 3 else steps
        return Pick(steps, "the steps may be its bullets or its paragraphs")
    stands_alone = len(sections) == 1 and not prose and not any(":" in step for step in steps)
    is_clear = (_has_supplies(sections[0]) or stands_alone) and lengths[0] >= 1.5
    return Pick(steps, "" if is_clear else "nothing says that its bullets are steps")


def _is_prose_with_supplies(sections: list[Section], lead_ins: int) -> bool:
    """Whether sentences give the instructions, and lists only what goes in: "Warm in a pan: - 1 cup oats"."""
    lists = [block for section in sections for block in bullet_lists(section)]
    if lead_ins <= sum(shapes.are_sentences(block.texts) and len(block.texts) > 2 for block in lists):
        return False
    paragraphs = [paragraph.text for section in sections for paragraph in section.paragraphs]
    instructions = sum(count_words(text) > 2 for text in paragraphs)
    return not lists or instructions > len(lists)


def _from_prose(sections: list[Section], is_clear: bool) -> Pick:
    steps = [step for section in sections for step in paragraph_steps(section)]
    return Pick(steps, "" if is_clear else "its paragraphs were taken for the steps")


def _lead_ins_instruct(sections: list[Section]) -> bool:
    """Short ones may only name a part of the dish."""
    return any(count_words(one.text) > 2 for section in sections for one in shapes.lead_ins(section.blocks))


def _opens_with_lead_in(sections: list[Section]) -> bool:
    first = next(section for section in sections if section.paragraphs)
    return first.paragraphs[0] in shapes.lead_ins(first.blocks)


def _numbered_headings(sections: list[Section], markers: Markers) -> Pick:
    """Headings that read "1. ...", unless they number the sections of a report."""
    for parent in sections:
        marked = [(child, marker) for child in parent.children if (marker := markers.find(child.heading))]
        if len(marked) > 1 and all(role_of(child.heading) is Role.OPEN for child, _ in marked):
            steps = [marker.rest or _opening(child) for child, marker in marked]
            are_topics = shapes.mean_words(steps) < 2 or any(bulleted_steps(child) for child, _ in marked)
            return Pick(steps, "its numbered headings were taken for the steps" if are_topics else "")
    return Pick([])


def _plain_headings(named: list[Section]) -> list[str]:
    """Subheadings of "Steps" that each have a short explanation."""
    leaves = [s for s in named if s.heading and not s.children and role_of(s.heading) is Role.OPEN]
    headings = [section.heading for section in leaves]
    are_steps = all(len(section.paragraphs) <= 2 for section in leaves) and shapes.mean_words(headings) >= 2
    names_parts = any(heading.endswith(COLONS) or names_a_part(heading) for heading in headings)
    return headings if len(leaves) > 1 and are_steps and not names_parts else []
