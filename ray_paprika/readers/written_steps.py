"""The title and the steps of one article in Markdown or plain text."""

import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

STEP_HEADING = re.compile(r"\b(steps|instructions|directions|method|procedure|preparation)\b", re.I)
OTHER_HEADING = re.compile(
    r"\W*(ingredients|equipment|materials|tools|supplies|tips|notes|warnings)\W*$", re.I
)


def read_written_steps(title: str, text: str) -> tuple[str, list[str]]:
    """Steps are the lists under a heading such as "Steps"; else the numbered ones; else the rest."""
    heading, titled, previous = "", False, ""
    lists: list[tuple[int, list[str]]] = []
    for block in SyntaxTreeNode(MarkdownIt().parse(_as_markdown(text))).children:
        if block.type == "heading" or (block.type == "paragraph" and _plain(block).endswith(":")):
            heading, previous = _plain(block), ""
            if block.tag == "h1" and not titled and not lists:
                title, titled, heading = heading or title, True, ""
        elif block.type.endswith("_list"):
            numbered = block.type == "ordered_list"
            if numbered and previous == "bullet_list" and OTHER_HEADING.match(heading):
                heading = ""  # steps that follow the ingredients without a heading of their own
            previous = block.type
            if not OTHER_HEADING.match(heading):
                items = [_plain(item.children[0]) for item in block.children if item.children]
                rank = 2 * bool(STEP_HEADING.search(heading)) + numbered
                lists.append((rank, [re.sub(r"^\[[ xX]\] ", "", item) for item in items if item]))
    best = max((rank for rank, _ in lists), default=0)
    return title, [step for rank, items in lists if rank == best for step in items]


def _as_markdown(text: str) -> str:
    """Respell what plain-text files do and Markdown would take for paragraphs or code."""
    text = re.sub(r"\A---\n.*?\n---\n", "", text, flags=re.DOTALL)  # front matter
    text = re.sub(r"^([ \t]*)[•·◦▪\N{EN DASH}][^\S\n]*", r"\1- ", text, flags=re.M)
    text = re.sub(r"^(?:step ?\d+ ?[:.)-]|\d+[.)](?![\d.]))[^\S\n]*", "1. ", text, flags=re.I | re.M)
    text = re.sub(r"^\**([^\W\d]+(?: \w+){0,2}):?\**:? *$", _bare_heading, text, flags=re.M)
    if not re.search(r"^ {0,3}([-*+]|\d+[.)])\s", text, re.M):
        text = re.sub(r"^[ \t]+", "", text, flags=re.M)
    return text


def _bare_heading(line: re.Match[str]) -> str:
    is_heading = STEP_HEADING.fullmatch(line[1]) or OTHER_HEADING.match(line[1])
    return f"## {line[1]}" if is_heading else line[0]


def _plain(node: SyntaxTreeNode) -> str:
    parts = (
        leaf.content if leaf.type in ("text", "code_inline") else " " * leaf.type.endswith("break")
        for leaf in node.walk()
        if not (leaf.parent and leaf.parent.type == "image")
    )
    return " ".join("".join(parts).split())
