"""The blocks to which Markdown, text, HTML and Word all convert."""

from dataclasses import dataclass, field

from ray_paprika.readers.articles.article import one_line

LABEL = 9  # the level of a heading that is typed as a bold or bare line
COLONS = (":", "\N{FULLWIDTH COLON}")


@dataclass
class Heading:
    text: str
    level: int  # 0 is a title that the format marks as such


@dataclass
class Paragraph:
    lines: list[str]
    bold: bool = False

    @property
    def text(self) -> str:
        return one_line(" ".join(self.lines))


@dataclass
class Item:
    text: str
    children: list["Block"] = field(default_factory=list)
    is_link: bool = False


@dataclass
class Items:
    items: list[Item]
    start: int | None = None  # the first number; bullets have none

    @property
    def numbered(self) -> bool:
        return self.start is not None

    @property
    def texts(self) -> list[str]:
        return [item.text for item in self.items if item.text]


@dataclass
class Table:
    rows: list[list[str]]


Block = Heading | Paragraph | Items | Table


def item_of(blocks: list[Block], is_link: bool = False) -> Item:
    """An item's text is its first paragraph."""
    if blocks and isinstance(blocks[0], Paragraph | Heading):
        return Item(blocks[0].text, blocks[1:], is_link)
    return Item("", blocks)
