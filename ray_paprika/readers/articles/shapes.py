"""What a list or a table holds, judged by its shape in any language."""

import itertools
import re
from statistics import fmean

from ray_paprika.readers.articles import vocabulary
from ray_paprika.readers.articles.document import COLONS, Block, Items, Paragraph, Table
from ray_paprika.readers.articles.vocabulary import count_words, plain

STARTS_WITH_AMOUNT = re.compile(r"(?![\d.-]+ ?(min|hour|sec|day|分钟|小时))[~(]?[\d¼-¾⅐-⅞]")
ENDS_WITH_AMOUNT = re.compile(
    r"[\d¼-¾⅐-⅞] ?(m?[lL]|k?g|oz|lbs?|tb?sp|cups?|мл|\u0433|шт|克|毫升|个|個|片|根|只|개)\.?$"
)
FACT = re.compile(r"[^:\uff1a]{1,30}[:\uff1a]\s*(~?\d.{0,25}|\w{1,12})$|https?://\S+$")  # "Cook time: 15 min"
SENTENCE_END = re.compile(r"[.!。\uff01।][)\"']?$")
WIDEST_TABLE = 20
ROW_NUMBER = re.compile(r"(?:[^\W\d]+ ?)?(\d{1,4}(?:\.\d+)*)[.)]?")


def share(flags: list[bool]) -> float:
    return fmean(flags) if flags else 0


def mean_words(texts: list[str]) -> float:
    return fmean(map(count_words, texts)) if texts else 0


def is_sentence(text: str) -> bool:
    return bool(SENTENCE_END.search(text))


def are_sentences(texts: list[str]) -> bool:
    return share([is_sentence(text) for text in texts]) > 0.5 or mean_words(texts) >= 9


def are_amounts(block: Items) -> bool:
    """Whether it lists things with their amounts: "2 eggs", "Rice 80 g"."""
    amounts = [
        bool(STARTS_WITH_AMOUNT.match(text) or (ENDS_WITH_AMOUNT.search(text) and count_words(text) <= 3.5))
        for text in block.texts
    ]
    return share(amounts) >= (0.6 if block.numbered else 0.3)


def is_capitalised(block: Items) -> bool:
    return share([text[0].isupper() for text in block.texts]) > 0.5


def are_lower_case_names(block: Items) -> bool:
    return all(text[0].islower() for text in block.texts) and mean_words(block.texts) < 2


def are_links_or_facts(block: Items) -> bool:
    are_facts = not block.numbered and share([bool(FACT.match(text)) for text in block.texts]) >= 0.6
    return are_facts or share([item.is_link for item in block.items]) >= (0.8 if block.numbered else 0.6)


def lead_ins(blocks: list[Block]) -> list[Paragraph]:
    """The paragraphs that introduce a list of amounts."""
    return [
        block
        for block, following in itertools.pairwise(blocks)
        if isinstance(block, Paragraph) and isinstance(following, Items) and are_amounts(following)
        if block.text.endswith(COLONS) or is_sentence(block.text)
    ]


def table_steps(table: Table, under_steps: bool) -> tuple[list[str], bool]:
    """The cells of the column that holds steps, if one does, and whether that column is certain."""
    width = min(max(map(len, table.rows)), WIDEST_TABLE)
    rows = [(row + [""] * width)[:width] for row in table.rows if len(row) > 1]
    if not rows:
        return [], True
    has_header = not ROW_NUMBER.fullmatch(rows[0][0])
    header = [plain(cell) for cell in rows[0]] if has_header else [""] * width
    body = rows[has_header:]
    columns = [[row[n] for row in body if row[n]] for n in range(width)]
    counts = [share([bool(ROW_NUMBER.fullmatch(cell)) for cell in column]) > 0.5 for column in columns]
    worded = [n for n in range(width) if columns[n] and not counts[n]]
    says_step = any(name in vocabulary.STEP_WORDS or name in vocabulary.STEPS for name in header)
    is_numbered = counts[0] and _counts_from_one(columns[0])
    if not (says_step or is_numbered or under_steps):
        return [], True
    for names in (
        vocabulary.ACTION_COLUMNS | vocabulary.STEPS,
        vocabulary.STEP_WORDS,
        {"task", "description"},
    ):
        named = [n for n in worded if header[n] in names]
        if named and (says_step or not _lists_things(header)):
            return columns[named[0]], True
    if not worded or not (says_step or is_numbered) or (_lists_things(header) and not says_step):
        return [], True
    longest = max(worded, key=lambda n: sum(map(count_words, columns[n])))
    return columns[longest], len(worded) == 1


def _counts_from_one(cells: list[str]) -> bool:
    numbers = [found[1] for cell in cells if (found := ROW_NUMBER.fullmatch(cell))]
    return [number.rpartition(".")[2] for number in numbers[:2]] == ["1", "2"]


def _lists_things(header: list[str]) -> bool:
    if any(name in vocabulary.ACTION_COLUMNS for name in header):
        return False
    return any(name in vocabulary.QUANTITY_COLUMNS or name in vocabulary.SUPPLIES for name in header)
