"""HTML as blocks, and the schema.org records in it."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import lxml.etree
import lxml.html
from lxml.html import HtmlElement

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers.articles.article import has_words, one_line
from ray_paprika.readers.articles.document import Block, Heading, Item, Items, Paragraph, Table, item_of
from ray_paprika.readers.articles.vocabulary import names_the_method
from ray_paprika.store import storage

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
INLINE = re.compile(
    "a|abbr|b|cite|code|em|font|i|ins|kbd|label|mark|q|samp|small|span|strong|su[bp]|time|tt|u|var"
)
NOT_CONTENT = re.compile(
    "head|script|style|template|noscript|nav|aside|footer|button|select|svg|figcaption|blockquote|del|s"
)
NOT_CONTENT_ROLES = ("navigation", "banner", "contentinfo", "complementary")
NOT_CONTENT_NAMES = re.compile(r"(nav|navbar|menu|sidebar|footer|breadcrumbs?|comments|comment-list|toc)")


def parse_page(path: str, data: bytes) -> HtmlElement:
    limits.refuse_above(limits.DOCUMENT_MARKS, data.count(b"<"), "tags", path, "Split it.")
    try:
        data, encoding = storage.decode_text(path, data).encode(), "utf-8"
    except UserError:
        encoding = None  # the page names its own
    parser = lxml.html.HTMLParser(encoding=encoding, remove_comments=True, remove_pis=True, huge_tree=True)
    page = lxml.etree.fromstring(data, parser) if data.strip() else None
    page = lxml.html.Element("html") if page is None else page
    if page.xpath("boolean(" + "/*" * limits.DOCUMENT_DEPTH + ")"):
        raise UserError(f"{path} is nested more than {limits.DOCUMENT_DEPTH} deep. Close its tags.")
    in_scripts = sum(len(element.text or "") for element in page.iter("script", "style"))
    characters = len(page.text_content()) - in_scripts
    limits.refuse_above(limits.DOCUMENT_CHARACTERS, characters, "characters", path, "Split it.")
    return page


def embedded_records(page: HtmlElement) -> list[list[Any]]:
    """The page's JSON-LD, and its microdata. Often both say the same."""
    from extruct.jsonld import JsonLdExtractor
    from extruct.w3cmicrodata import MicrodataExtractor

    linked = []
    for script in page.iterfind(".//script[@type='application/ld+json']"):
        with contextlib.suppress(ValueError):  # the page's text still holds the steps
            linked += JsonLdExtractor().extract_items(script)
    return [linked, MicrodataExtractor().extract_items(page, "")]


def page_title(page: HtmlElement) -> str:
    return one_line(page.findtext(".//title") or "")


def page_blocks(page: HtmlElement) -> list[Block]:
    for path in ("//main|//*[@role='main']", "//article[.//h1]"):
        if len(found := page.xpath(path)) == 1:
            return list(_blocks(found[0]))
    return list(_blocks(page))


def fragment_blocks(path: str, html: str) -> list[Block]:
    return list(_blocks(parse_page(path, html.encode())))


def _is_content(element: HtmlElement) -> bool:
    names = f"{element.get('id', '')} {element.get('class', '')}".split()
    return not (
        NOT_CONTENT.fullmatch(element.tag)
        or element.get("hidden") is not None
        or element.get("role") in NOT_CONTENT_ROLES
        or (element.tag != "body" and any(map(NOT_CONTENT_NAMES.fullmatch, names)))
    )


def _flow(parent: HtmlElement) -> Iterator[str | HtmlElement]:
    """The text and the block elements inside an element. A line break is a newline."""
    spaces = r"[^\S\n]+" if parent.tag == "pre" else r"[ \n\r\xa0]+"
    yield re.sub(spaces, " ", parent.text or "")
    for child in parent:
        if child.tag == "br":
            yield "\n"
        elif child.tag not in ("img", "input", "wbr") and _is_content(child):
            yield from _flow(child) if INLINE.fullmatch(child.tag) else [child]
        yield re.sub(spaces, " ", child.tail or "")


def _blocks(parent: HtmlElement) -> Iterator[Block]:
    run: list[str] = []
    for part in [*_flow(parent), None]:
        if isinstance(part, str):
            run.append(part)
            continue
        for text in re.split(r"\n *\n", "".join(run)):
            if lines := [line.strip() for line in text.split("\n") if line.strip()]:
                yield Paragraph(lines, parent.tag == "p" and _is_within(parent, "b", "strong"))
        run = []
        if part is None:
            return
        if part.tag in HEADINGS:
            yield Heading(_text(part), 0 if part.get("class") == "word-title" else int(part.tag[1]))
        elif part.tag in ("ol", "ul"):
            yield from _list(part)
        elif part.tag == "table":
            yield from _table(part)
        else:
            yield from _blocks(part)


def _list(element: HtmlElement) -> Iterator[Items]:
    items: list[Item] = []
    for child in filter(_is_content, element):
        if child.tag not in ("ol", "ul"):
            items.append(item_of(list(_blocks(child)), _is_within(child, "a")))
        elif items:  # editors write a nested list beside its item
            items[-1].children.extend(_list(child))
    start = element.get("start", "")
    first_number = int(start[:9]) if start.isdecimal() else 1
    if items:
        yield Items(items, None if element.tag == "ul" else first_number)


def _table(element: HtmlElement) -> Iterator[Block]:
    rows = [row.xpath("td|th") for row in element.xpath("tr|*/tr")]
    rows = [row for row in rows if row]
    cells = [[list(_blocks(cell)) for cell in row] for row in rows]
    texts = [[_first_text(blocks) for blocks in row] for row in cells]
    is_form = any(names_the_method(row[0]) for row in texts[1:])  # "Procedure" beside its steps
    is_layout = len(rows) < 2 or max(map(len, rows)) < 2 or element.xpath("boolean(.//table|.//h1|.//h2)")
    if is_form or is_layout:
        yield from (block for row in cells for blocks in row for block in blocks)
    else:
        yield Table(texts)


def _first_text(blocks: list[Block]) -> str:
    if blocks and isinstance(blocks[0], Items):
        return " ".join(blocks[0].texts)
    return item_of(blocks).text


def _text(element: HtmlElement) -> str:
    parts = (part if isinstance(part, str) else f" {_text(part)} " for part in _flow(element))
    return one_line("".join(parts)).rstrip(" ¶")


def _is_within(element: HtmlElement, *tags: str) -> bool:
    """Whether all words lie inside bold text, or inside a link."""
    outside = element.xpath(".//text()" + "".join(f"[not(ancestor::{tag})]" for tag in tags))
    return not any(map(has_words, outside))
