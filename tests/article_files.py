"""Small Word documents and archives for the tests of the article reader."""

import io
import tarfile
import zipfile

NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
STYLES = {"T": "Title", "H1": "heading 1", "H2": "heading 2"}
NUMBERED, BULLETED = 1, 2


def paragraph(text, style=None, list_id=None, level=0, bold=False):
    properties = f'<w:pStyle w:val="{style}"/>' if style else ""
    if list_id:
        properties += f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>'
    weight = "<w:rPr><w:b/></w:rPr>" if bold else ""
    return f"<w:p><w:pPr>{properties}</w:pPr><w:r>{weight}<w:t>{text}</w:t></w:r></w:p>"


def numbered(*texts, level=0):
    return "".join(paragraph(text, list_id=NUMBERED, level=level) for text in texts)


def table(*rows):
    cells = ("".join(f"<w:tc>{c if c.startswith('<') else paragraph(c)}</w:tc>" for c in row) for row in rows)
    return "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in cells) + "</w:tbl>"


def docx(*body, prolog=""):
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{key}"><w:name w:val="{name}"/></w:style>'
        for key, name in STYLES.items()
    )
    numbering = ""
    for number, form in ((NUMBERED, "decimal"), (BULLETED, "bullet")):
        levels = "".join(f'<w:lvl w:ilvl="{n}"><w:numFmt w:val="{form}"/></w:lvl>' for n in range(3))
        numbering += f'<w:abstractNum w:abstractNumId="{number}">{levels}</w:abstractNum>'
        numbering += f'<w:num w:numId="{number}"><w:abstractNumId w:val="{number}"/></w:num>'
    document = f"{prolog}<w:document {NAMESPACE}><w:body>{''.join(body)}</w:body></w:document>"
    return zipped(
        {
            "word/document.xml": document,
            "word/styles.xml": f"<w:styles {NAMESPACE}>{styles}</w:styles>",
            "word/numbering.xml": f"<w:numbering {NAMESPACE}>{numbering}</w:numbering>",
        }
    )


def xlsx(**sheets):
    import openpyxl

    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()
