"""Markdown and plain text as blocks."""

import functools
import re
import textwrap
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers.articles import web
from ray_paprika.readers.articles.article import one_line
from ray_paprika.readers.articles.document import (
    COLONS,
    Block,
    Heading,
    Item,
    Items,
    Paragraph,
    Table,
    item_of,
)
from ray_paprika.readers.articles.markers import Markers
from ray_paprika.readers.articles.typed import is_known_label

DEEPEST = 60  # a list inside a list takes two levels
LIST_LINE = re.compile(r"\s*([-*+]|\d+[.)])\s")
BARE_TAG = re.compile(r"<(?=(\w+)[\w +-]{0,60}>)")
TAGS_LEFT_OPEN = {"br", "hr", "img", "li", "p", "td", "tr"}
# Stand-ins, which Unicode reserves for a program's own use, for marks that are text and not markup.
ANGLE, STAR = "\ufdd0", "\ufdd1"
RESTORE = str.maketrans({ANGLE: "<", STAR: "*", "\ufeff": None, "\u200b": None})


def markdown_blocks(path: str, text: str) -> list[Block]:
    text = re.sub(r"\(data:[^()\s]*\)", "()", text)  # embedded pictures
    _refuse_long(path, text)
    tokens = _parser().parse(_separate_lines(_indent_details(_protect_text(textwrap.dedent(text)))))
    if any(token.level >= DEEPEST - 1 for token in tokens):  # the parser drops what follows
        raise UserError(f"{path} is nested too deeply. Flatten its lists and quotations.")
    return list(_blocks(path, SyntaxTreeNode(tokens)))


def without_markup(path: str, text: str) -> str:
    _refuse_long(path, text)
    return _text(_parser().parseInline(_protect_text(text))[0])


def _refuse_long(path: str, text: str) -> None:
    cure = "Split it, or give the steps as a table."
    limits.refuse_above(limits.DOCUMENT_CHARACTERS, len(text), "characters", path, cure)
    marks = sum(map(text.count, "\n*_`<>[|+-")) + text.count(". ") + text.count(") ")
    limits.refuse_above(limits.DOCUMENT_MARKS, marks, "lines and marks", path, cure)


@functools.cache
def _parser() -> MarkdownIt:
    return MarkdownIt(options_update={"maxNesting": DEEPEST}).enable("table")


def _protect_text(text: str) -> str:
    """Keep "<Enter>", which nothing closes, and "2*3*4" as they are."""
    tags = TAGS_LEFT_OPEN | set(re.findall(r"</(\w+)", text.lower()))
    text = BARE_TAG.sub(lambda tag: "<" if tag[1].lower() in tags else ANGLE, text)
    return re.sub(r"(?<=\d)\*(?=\d)", STAR, text)


def _indent_details(text: str) -> str:
    """Markdown ends a numbered list at bullets that are indented by too little."""

    def indented(item: re.Match[str]) -> str:
        return item[1] + re.sub(r"^ +", " " * (len(item[2]) + 1), item[3], flags=re.MULTILINE)

    return re.sub(r"^((\d+[.)]) \S.*\n)((?: {1,3}[-*+] .*\n)+)", indented, text + "\n", flags=re.MULTILINE)


def _separate_lines(text: str) -> str:
    """Markdown would join a label or a typed marker to the list item above it."""
    lines = re.sub(r"^(#{1,6}|\s?[-*+]|\d+[.)])\u3000", r"\1 ", text, flags=re.MULTILINE).split("\n")
    markers = Markers(line.replace("**", "") for line in lines)
    for number in range(1, len(lines)):
        line, above = lines[number], lines[number - 1].lstrip("\n")
        if not line[:1].strip() or not above.strip() or LIST_LINE.match(line) or "|" in line:
            continue
        bare = line.replace("**", "").strip()
        after_an_item = bool(LIST_LINE.match(above))
        is_label = is_known_label(bare) and (after_an_item or not bare[0].islower())
        leads_in = bare.endswith(COLONS) or (line.startswith("**") and line.rstrip().endswith("**"))
        if is_label or markers.find(bare) or (leads_in and after_an_item and len(bare) < 60):
            lines[number] = f"\n{line}"
    return "\n".join(lines)


def _blocks(path: str, parent: SyntaxTreeNode) -> Iterator[Block]:
    for node in parent.children:
        if node.type == "heading":
            yield Heading(_text(_inline(node)), int(node.tag[1]))
        elif node.type == "paragraph" and (lines := _lines(_inline(node))):
            yield Paragraph(lines, _is_within(_inline(node), "strong"))
        elif node.type.endswith("_list"):
            start = int(node.attrs.get("start", 1)) if node.type == "ordered_list" else None
            yield Items([_item(path, item) for item in node.children], start)
        elif node.type == "table":
            rows = [row for part in node.children for row in part.children]
            yield Table([[_text(_inline(cell)) for cell in row.children] for row in rows])
        elif node.type == "html_block":
            yield from web.fragment_blocks(path, node.content.replace(ANGLE, "&lt;").translate(RESTORE))
        elif node.type == "code_block":  # in plain text, an indented list
            lines = node.content.translate(RESTORE).strip().split("\n")
            if Markers(lines).find(lines[0]):
                yield Paragraph([line.strip() for line in lines if line.strip()])


def _item(path: str, node: SyntaxTreeNode) -> Item:
    first = node.children[0] if node.children else None
    is_link = bool(first and first.type == "paragraph" and _is_within(_inline(first), "link"))
    blocks = list(_blocks(path, node))
    on_one_line = first and first.map and node.map and first.map[0] == node.map[0]
    if first and on_one_line and blocks and isinstance(inner := blocks[0], Items):  # "3. 350. degrees"
        number = f"{inner.start}{first.markup} " if inner.numbered else ""
        return Item(number + inner.items[0].text, blocks[1:])
    if first and first.type == "paragraph" and not _lines(_inline(first)):  # a picture and its caption
        return Item("", blocks)
    return item_of(blocks, is_link)


def _inline(node: SyntaxTreeNode) -> Token:
    token = node.children[0].token
    assert token
    return token


def _lines(inline: Token) -> list[str]:
    parts = []
    for token in inline.children or ():
        if token.type in ("text", "code_inline"):
            parts.append(token.content)
        elif token.type.endswith("break") or token.content.lower().startswith("<br"):
            parts.append("\n")
    lines = "".join(parts).translate(RESTORE).split("\n")
    return [line.strip() for line in lines if line.strip()]


def _text(inline: Token) -> str:
    return one_line(" ".join(_lines(inline)))


def _is_within(inline: Token, kind: str) -> bool:
    """Whether all words lie inside bold text, or inside a link."""
    depth = 0
    for token in inline.children or ():
        depth += token.nesting * token.type.startswith(kind)
        if not depth and token.type in ("text", "code_inline") and re.search(r"\w", token.content):
            return False
    return True
