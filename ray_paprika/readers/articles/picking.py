"""Picks the steps from one article's tree. The surest evidence is tried first, and a guess says so."""

import itertools
from typing import NamedTuple

from ray_paprika.readers.articles import shapes
from ray_paprika.readers.articles.document import COLONS, LABEL, Block, Items, Paragraph, Table
from ray_paprika.readers.articles.markers import Markers
from ray_paprika.readers.articles.outline import Section
from ray_paprika.readers.articles.vocabulary import Role, count_words, names_a_part, names_the_method, role_of

WRAPPED_WIDTH = 60
CURE = "Number the steps under a heading such as Steps"


class Pick(NamedTuple):
    steps: list[str]
    doubt: str = ""


def pick_steps(root: Section, markers: Markers) -> Pick:
    has_method = any(names_the_method(section.heading) for section in root.walk() if section is not root)
    sections = _candidates(root, within_asides=False)
    if not any(section.role is Role.STEPS for section in sections):
        sections = _candidates(root, within_asides=True)
    pick = _step_headings(sections, markers)
    if not pick.steps and has_method:
        pick = _named_steps(sections, markers)
    if not pick.steps:
        pick = _unnamed_steps(root, sections, markers)
    return Pick(pick.steps, f"{pick.doubt}. {CURE}" if pick.doubt else "")


def _candidates(section: Section, within_asides: bool) -> list[Section]:
    """The sections that may hold steps, in written order."""
    if section.role is Role.ASIDE and not within_asides:
        return []
    below = [one for child in section.children for one in _candidates(child, within_asides)]
    return [section, *below] if section.role in (Role.STEPS, Role.OPEN) else below


def _step_headings(sections: list[Section], markers: Markers) -> Pick:
    """Headings that read "Step 1: ...". They rank above any list below them."""
    found = [(section, markers.find(section.heading)) for section in sections[1:]]
    steps = [marker.rest or _opening(section) for section, marker in found if marker and marker.says_step]
    return Pick(steps if len(steps) > 1 else [])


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
    if not any(_numbered(section) or _bulleted(section) for section in named):
        headings = _numbered_headings(named, markers).steps or _plain_headings(named)
        others = [section for section in sections[1:] if section not in named]
        if not headings and any(_numbered(section) for section in others):
            return _numbered_steps(sections[0], sections, mixed_with_prose=True)
        if not headings and any(shapes.lead_ins(section.blocks) for section in others):
            return _prose_steps(sections[1:], is_clear=False)
        return Pick(headings) if headings else _prose_steps(named, is_clear=True)

    steps: list[str] = []
    doubt = ""
    for section in sections:
        numbered, bulleted = _numbered(section), _bulleted(section)
        if section.role is Role.OPEN:
            if steps and numbered and (section.lists or [Items([])])[0].start == len(steps) + 1:
                steps += numbered  # the numbering goes on under another heading
            elif numbered and section.heading:
                doubt = f"the numbered list under {section.heading!r} was left out"
            elif numbered:
                doubt = "a numbered list outside the steps' heading was left out"
            continue
        steps += _listed(section)
        if numbered and bulleted and _listed(section) == numbered and shapes.mean_words(bulleted) > 3:
            doubt = f"the bullets beside the numbered steps under {section.heading!r} were left out"
        if _is_mostly_prose(section, numbered + bulleted):
            doubt = f"the paragraphs under {section.heading!r} were left out"
        doubt = doubt or _table_doubt(section)
    return Pick(steps, doubt)


def _is_mostly_prose(section: Section, listed: list[str]) -> bool:
    if (section.children and not listed) or section.heading.endswith("?") or not section.heading:
        return False
    prose = sum(count_words(paragraph.text) for paragraph in section.paragraphs)
    return not _numbered(section) and prose > 2 * sum(map(count_words, listed))


def _unnamed_steps(root: Section, sections: list[Section], markers: Markers) -> Pick:
    """The steps of a document in which no heading says where they all are."""
    lead_ins = sum(len(shapes.lead_ins(section.blocks)) for section in sections)
    if any(map(_numbered, sections)):
        return _numbered_steps(root, sections, mixed_with_prose=lead_ins > 1)
    if (headings := _numbered_headings(sections, markers)).steps:
        return headings
    named = [section for section in sections if section.role is Role.STEPS]
    bulleted = [section for section in sections if _bulleted(section)]
    if _is_prose_with_supplies(sections, lead_ins):
        is_clear = _lead_ins_instruct(sections) and (
            lead_ins > 1 or (_opens_with_lead_in(sections) and not bulleted)
        )
        return _prose_steps(sections, is_clear=is_clear)
    if bulleted:
        return _bulleted_steps(sections, bulleted)
    if any(section.paragraphs for section in named):
        return _prose_steps(named, is_clear=not any(s.paragraphs for s in sections[1:] if s not in named))
    if _has_supplies(root):  # else it is some other kind of text
        return _prose_steps([s for s in sections[1:] if s.paragraphs] or sections, is_clear=False)
    return Pick([])


def _has_supplies(root: Section) -> bool:
    return any(one.role is Role.SUPPLIES or any(map(shapes.are_amounts, one.lists)) for one in root.walk())


def _numbered_steps(root: Section, sections: list[Section], mixed_with_prose: bool) -> Pick:
    if mixed_with_prose:
        steps = [step for section in sections for step in _numbered(section) or _prose(section)]
        return Pick(steps, "it mixes numbered steps with instructions in paragraphs")
    holders = [section for section in sections if _numbered(section)]
    steps = [
        step for section in holders for step in (_listed(section) if section.heading else _numbered(section))
    ]
    restarts = [s for s in holders if s.role is Role.OPEN and all((b.start or 1) == 1 for b in s.lists[:1])]
    if len(holders) > 1 and any(section is not holders[0] for section in restarts):
        return Pick(steps, f"{len(holders)} numbered lists under unknown headings were read as one procedure")
    others = [s for s in sections if s not in holders and (s.role is Role.STEPS or s.level < LABEL)]
    for section in others:
        if (
            section is not root
            and len(_bulleted(section)) > len(steps)
            and shapes.are_sentences(_bulleted(section))
        ):
            return Pick(steps, f"the bullets under {section.heading!r} were left out")
    return Pick(steps, next(filter(None, map(_table_doubt, holders)), ""))


def _bulleted_steps(sections: list[Section], holders: list[Section]) -> Pick:
    if any(section.role is Role.STEPS for section in holders):
        first = next(n for n, section in enumerate(holders) if section.role is Role.STEPS)
        holders = holders[first:]
    lists = [block for section in holders for block in _bullet_lists(section)]
    lengths = [shapes.mean_words(block.texts) for block in lists]
    # Names of things are much shorter than instructions.
    kept = [block for block, words in zip(lists, lengths, strict=True) if words > min(3, max(lengths) / 2)]
    steps = [step for block in kept for step in block.texts]
    if all(section.role is Role.STEPS for section in holders):
        return Pick([step for block in lists for step in block.texts])
    if len(lists) > 1:
        return Pick(steps, f"{len(kept)} of its {len(lists)} bulleted lists were taken for the steps")
    prose = [step for section in sections for step in _prose(section)]
    if sum(map(count_words, prose)) > sum(map(count_words, steps)):
        steps = prose if lengths[0] <= 3 else steps
        return Pick(steps, "the steps may be its bullets or its paragraphs")
    stands_alone = len(sections) == 1 and not prose and not any(":" in step for step in steps)
    is_clear = (_has_supplies(sections[0]) or stands_alone) and lengths[0] >= 1.5
    return Pick(steps, "" if is_clear else "nothing says that its bullets are steps")


def _is_prose_with_supplies(sections: list[Section], lead_ins: int) -> bool:
    """Whether sentences give the instructions, and lists only what goes in: "Warm in a pan: - 1 cup oats"."""
    lists = [block for section in sections for block in _bullet_lists(section)]
    if lead_ins <= sum(shapes.are_sentences(block.texts) and len(block.texts) > 2 for block in lists):
        return False
    paragraphs = [paragraph.text for section in sections for paragraph in section.paragraphs]
    instructions = sum(count_words(text) > 2 for text in paragraphs)
    return not lists or instructions > len(lists)


def _prose_steps(sections: list[Section], is_clear: bool) -> Pick:
    steps = [step for section in sections for step in _prose(section)]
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
            are_topics = shapes.mean_words(steps) < 2 or any(_bulleted(child) for child, _ in marked)
            return Pick(steps, "its numbered headings were taken for the steps" if are_topics else "")
    return Pick([])


def _plain_headings(named: list[Section]) -> list[str]:
    """Subheadings of "Steps" that each have a short explanation."""
    leaves = [s for s in named if s.heading and not s.children and role_of(s.heading) is Role.OPEN]
    headings = [section.heading for section in leaves]
    are_steps = all(len(section.paragraphs) <= 2 for section in leaves) and shapes.mean_words(headings) >= 2
    names_parts = any(heading.endswith(COLONS) or names_a_part(heading) for heading in headings)
    return headings if len(leaves) > 1 and are_steps and not names_parts else []


def _listed(section: Section) -> list[str]:
    """Bullets beside numbered steps are remarks."""
    return _numbered(section) or _bulleted(section)


def _numbered(section: Section) -> list[str]:
    return [step for block in section.blocks for step in _numbered_in(block, section.role)]


def _numbered_in(block: Block, role: Role) -> list[str]:
    if isinstance(block, Table):
        return shapes.table_steps(block, role is Role.STEPS)[0]
    if not isinstance(block, Items):
        return []
    if block.numbered:
        is_other = shapes.are_amounts(block) or shapes.are_links_or_facts(block)
        return [] if is_other and role is not Role.STEPS else block.texts
    inner = [[c for c in item.children if isinstance(c, Items) and c.numbered] for item in block.items]
    return [step for lists in inner for one in lists for step in one.texts] if all(inner) else []


def _table_doubt(section: Section) -> str:
    tables = [block for block in section.blocks if isinstance(block, Table)]
    is_certain = all(shapes.table_steps(table, section.role is Role.STEPS)[1] for table in tables)
    return "" if is_certain else "the longest column of its table was taken for the steps"


def _bulleted(section: Section) -> list[str]:
    return [step for block in _bullet_lists(section) for step in block.texts]


def _bullet_lists(section: Section) -> list[Items]:
    lists = [block for block in section.lists if not block.numbered]
    if section.role is Role.STEPS and not shapes.lead_ins(section.blocks):
        return lists
    return [
        block for block in lists if not shapes.are_amounts(block) and not shapes.are_links_or_facts(block)
    ]


def _prose(section: Section) -> list[str]:
    steps = []
    for paragraph in section.paragraphs:
        is_wrapped = any(
            below[0].islower() or (len(above) > WRAPPED_WIDTH and not shapes.is_sentence(above))
            for above, below in itertools.pairwise(paragraph.lines)
        )
        steps += [paragraph.text] if is_wrapped else [" ".join(line.split()) for line in paragraph.lines]
    return [step.rstrip("".join(COLONS)) for step in steps]
