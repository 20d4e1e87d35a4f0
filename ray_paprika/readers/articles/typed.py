"""Turns structure that was typed as plain lines into lists and headings, whatever the format."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ray_paprika.readers.articles.article import one_line
from ray_paprika.readers.articles.document import COLONS, LABEL, Block, Heading, Item, Items, Paragraph
from ray_paprika.readers.articles.markers import Marker, Markers
from ray_paprika.readers.articles.vocabulary import Role, count_words, names_the_method, role_of

SECTION = LABEL - 2  # the level of a numbered line that heads a section
CHECKBOX = re.compile(r"^\[[ xX]\] ")


class Line(NamedTuple):
    """A line that begins with a marker, with the lines that continue it."""

    marker: Marker
    lines: list[str]


def markers_of(blocks: list[Block]) -> Markers:
    return Markers(_line_starts(blocks))


def restore_structure(blocks: list[Block], markers: Markers) -> list[Block]:
    pieces: list[Block | Line] = []
    for block in blocks:
        if isinstance(block, Paragraph):
            pieces.extend(_split_paragraph(block, markers))
        else:
            pieces.append(_tidy_list(block, markers) if isinstance(block, Items) else block)
    return list(_numbered_sections(_join_lines(pieces), markers))


def is_known_label(line: str) -> bool:
    return count_words(line) <= 6 and role_of(line) is not Role.OPEN and not re.search(r"\d\W*$|\.\s*$", line)


def _line_starts(blocks: list[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Paragraph):
            yield from block.lines
        elif isinstance(block, Heading):
            yield block.text
        elif isinstance(block, Items):
            yield from block.texts
            if block.start is not None:
                yield f"{block.start}."
                yield f"{block.start + len(block.items) - 1}."


def _split_paragraph(paragraph: Paragraph, markers: Markers) -> list[Block | Line]:
    pieces: list[Block | Line] = []
    for line in paragraph.lines:
        last = pieces[-1] if pieces else None
        marker = markers.find(line)
        if is_known_label(line) and not (marker and not marker.number) and not _ends_a_sentence(last, line):
            pieces.append(Heading(line.strip(), SECTION if marker else LABEL))
        elif marker:
            pieces.append(Line(marker, [marker.rest]))
        elif isinstance(last, Paragraph | Line) and not (isinstance(last, Line) and line.endswith(COLONS)):
            last.lines.append(line)
        else:
            pieces.append(Paragraph([line], paragraph.bold))
    return pieces


def _ends_a_sentence(previous: Block | Line | None, line: str) -> bool:
    """Whether a line such as "ingredients" is only where a wrapped paragraph breaks."""
    return isinstance(previous, Paragraph) and line[:1].islower()


def _tidy_list(block: Items, markers: Markers) -> Items:
    """Take check boxes off the items, and numbers that were typed inside them."""
    starts_with_pictures = not block.texts
    for item in block.items:
        item.text = _take_first_paragraph(item.children) if starts_with_pictures else item.text
        item.text = CHECKBOX.sub("", item.text)
    found = [(item, marker) for item in block.items if (marker := _own_number(item, markers))]
    numbers = [marker.number[-1] for _, marker in found]
    if found and 2 * len(found) >= len(block.items) and numbers == sorted(set(numbers)):
        for item, marker in found:
            item.text = marker.rest or _take_first_paragraph(item.children)
        block.start = block.start or numbers[0]
    return block


def _own_number(item: Item, markers: Markers) -> Marker | None:
    marker = markers.find(item.text)
    if not marker and (found := re.match(r"(\d{1,2})\. ", item.text)):  # plain enough without a neighbour
        return Marker((int(found[1]),), item.text[found.end() :])
    return marker if marker and marker.number else None


def _take_first_paragraph(blocks: list[Block]) -> str:
    return blocks[0].text if blocks and isinstance(blocks[0], Paragraph) else ""


def _join_lines(pieces: list[Block | Line]) -> list[Block]:
    """Gather marked lines into lists. In an outline, "3" heads "3.1", and "3.1.1" is a detail of "3.1"."""
    numbers = {piece.marker.number for piece in pieces if isinstance(piece, Line)}
    parents = {number[:-1] for number in numbers if len(number) > 1}
    with_a_leaf = {number[:-1] for number in numbers - parents}
    groups = {number for number in parents if len(number) == 1 or number[:-1] not in with_a_leaf}
    details_of = numbers - groups

    blocks: list[Block] = []
    typed_list = None
    for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
        if not isinstance(piece, Line):
            awaited = typed_list and blocks[-1] is typed_list and not typed_list.items[-1].text
            if typed_list and awaited and isinstance(piece, Paragraph):  # "Step 1" stood alone
                typed_list.items[-1].text = piece.text
            else:
                blocks.append(piece)
            continue
        number, text = piece.marker.number, one_line(" ".join(piece.lines))
        heads_a_list = isinstance(following, Items) or (
            isinstance(following, Line) and not following.marker.is_outer
        )
        if piece.marker.is_outer and heads_a_list:
            blocks.append(Heading(text, LABEL))
        elif number in groups:
            blocks.append(Heading(text, SECTION + (len(number) > 1)))
        elif len(number) > 1 and number[:-1] in details_of:
            continue
        elif typed_list and blocks[-1] is typed_list and typed_list.numbered == bool(number):
            typed_list.items.append(Item(text))
        else:
            if len(number) > 1 and blocks:
                _promote_last_item(blocks, number[0])
            typed_list = Items([Item(text)], number[-1] if number else None)
            blocks.append(typed_list)
    return blocks


def _promote_last_item(blocks: list[Block], number: int) -> None:
    """A list's item "3." that is followed by a typed "3.1" is a heading."""
    last = blocks[-1]
    if isinstance(last, Items) and last.start is not None and last.start + len(last.items) - 1 == number:
        blocks.append(Heading(last.items.pop().text, SECTION))


def _numbered_sections(blocks: list[Block], markers: Markers) -> Iterator[Block]:
    """A list whose items read "Purpose", "Procedure" and so on holds sections, not steps."""
    labels = [block.text for block in blocks if isinstance(block, Heading) and block.level >= SECTION]
    labels += [text for block in blocks if isinstance(block, Items) for text in _labels_in(block)]
    is_outline = any(map(names_the_method, labels)) and len(set(map(role_of, labels))) > 1
    for block in blocks:
        if is_outline and isinstance(block, Items) and 2 * len(_labels_in(block)) >= len(block.items):
            for item in block.items:
                yield Heading(item.text, SECTION)
                yield from restore_structure(item.children, markers)
        else:
            yield block


def _labels_in(block: Items) -> list[str]:
    heads = (item.text for item in block.items if block.numbered or item.children)
    return list(filter(is_known_label, heads))
