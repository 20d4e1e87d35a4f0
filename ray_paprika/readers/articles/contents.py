"""What in one section could be steps."""

import itertools

from ray_paprika.readers.articles import shapes
from ray_paprika.readers.articles.document import COLONS, Block, Items, Table
from ray_paprika.readers.articles.outline import Section
from ray_paprika.readers.articles.vocabulary import Role

WRAPPED_WIDTH = 60


def listed_steps(section: Section) -> list[str]:
    return numbered_steps(section) or bulleted_steps(section)


def numbered_steps(section: Section) -> list[str]:
    return [step for block in section.blocks for step in numbered_in(block, section.role)]


def numbered_in(block: Block, role: Role) -> list[str]:
    if isinstance(block, Table):
        return shapes.table_steps(block, role is Role.STEPS)[0]
    if not isinstance(block, Items):
        return []
    if block.numbered:
        is_other = shapes.are_amounts(block) or shapes.are_links_or_facts(block)
        return [] if is_other and role is not Role.STEPS else block.texts
    inner = [[c for c in item.children if isinstance(c, Items) and c.numbered] for item in block.items]
    return [step for lists in inner for one in lists for step in one.texts] if all(inner) else []


def table_doubt(section: Section) -> str:
    tables = [block for block in section.blocks if isinstance(block, Table)]
    is_certain = all(shapes.table_steps(table, section.role is Role.STEPS)[1] for table in tables)
    return "" if is_certain else "the longest column of its table was taken for the steps"


def bulleted_steps(section: Section) -> list[str]:
    return [step for block in bullet_lists(section) for step in block.texts]


def bullet_lists(section: Section) -> list[Items]:
    lists = [block for block in section.lists if not block.numbered]
    if section.role is Role.STEPS and not shapes.lead_ins(section.blocks):
        return lists
    return [
        block for block in lists if not shapes.are_amounts(block) and not shapes.are_links_or_facts(block)
    ]


def paragraph_steps(section: Section) -> list[str]:
    steps = []
    for paragraph in section.paragraphs:
        is_wrapped = any(
            below[0].islower() or (len(above) > WRAPPED_WIDTH and not shapes.is_sentence(above))
            for above, below in itertools.pairwise(paragraph.lines)
        )
        steps += [paragraph.text] if is_wrapped else [" ".join(line.split()) for line in paragraph.lines]
    return [step.rstrip("".join(COLONS)) for step in steps]
