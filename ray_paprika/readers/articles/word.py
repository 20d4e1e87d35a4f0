"""Word documents as blocks, by way of HTML."""

import io
import zipfile

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers.articles import web
from ray_paprika.readers.articles.document import Block, Heading, Items, Paragraph
from ray_paprika.readers.articles.shapes import is_sentence

STYLES = """
p[style-name='Title'] => h1.word-title:fresh
p[style-name^='toc '] => !
p[style-name='TOC Heading'] => !
p[style-name='Caption'] => !
p[style-name='Quote'] => blockquote:fresh
p[style-name='List Number 2'] => ul|ol > li > ol > li:fresh
p[style-name='List Number 3'] => ul|ol > li > ol > li:fresh
p[style-name='List Bullet 2'] => ul|ol > li > ul > li:fresh
p[style-name='List Bullet 3'] => ul|ol > li > ul > li:fresh
"""


def word_blocks(path: str, data: bytes) -> list[Block]:
    import mammoth

    try:
        _refuse_bomb(path, data)
        html = mammoth.convert_to_html(
            io.BytesIO(data), style_map=STYLES, include_embedded_style_map=False, convert_image=lambda _: []
        ).value
    except (UserError, RecursionError):
        raise
    except Exception as error:  # damaged parts raise errors of any kind in mammoth
        raise UserError(f"{path} is damaged or locked ({error}). Save it again as .docx.") from None
    page = web.parse_page(path, html.encode())
    for footnotes in page.xpath("//ol[li[contains(@id, 'note-')]]|//sup[a[contains(@id, 'note-ref')]]"):
        footnotes.drop_tree()
    blocks = web.page_blocks(page)
    has_title = any(isinstance(block, Heading) and block.level <= 1 for block in blocks)
    if blocks and isinstance(blocks[0], Paragraph) and blocks[0].bold and not has_title:
        blocks[0] = Heading(blocks[0].text, 1)  # a title that was only made bold
    _continue_numbering(blocks)
    return blocks


def _continue_numbering(blocks: list[Block]) -> None:
    """Word counts on past a remark between two steps, but the conversion starts each list at 1."""
    following = 1
    for block in blocks:
        if isinstance(block, Items) and block.numbered:
            block.start = following
            following += len(block.items)
        elif isinstance(block, Heading) or (isinstance(block, Paragraph) and not is_sentence(block.text)):
            following = 1


def _refuse_bomb(path: str, data: bytes) -> None:
    cure, tags = "Split it, or take out its pictures.", 0
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        size = sum(part.file_size for part in package.infolist())
        limits.refuse_above(limits.DOCUMENT_BYTES, size, "bytes when unpacked", path, cure)
        for part in package.infolist():
            with package.open(part) as file:
                content = file.read(part.file_size)  # no more than it declares
            if b"<" in content[:8] or part.filename.endswith((".xml", ".rels")):
                limits.refuse_above(limits.DOCUMENT_BYTES // 4, len(content), "bytes of XML", path, cure)
                tags += content.count(b"<") + content.count(b"=") // 4  # attributes cost memory too
                if b"<!ENTITY" in content.replace(b"\0", b""):
                    raise ValueError("it defines XML entities, which Word does not")
    limits.refuse_above(limits.DOCUMENT_MARKS, tags, "tags", path, cure)
