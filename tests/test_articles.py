# ruff: noqa: E501, RUF001

import json

import numpy as np
import pytest
from article_files import BULLETED, docx, numbered, paragraph, table, tarred, xlsx, zipped
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared

import ray_paprika
from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.graph.nodes import merge_readable_steps
from ray_paprika.pipeline import knowledge
from ray_paprika.readers.articles import Article, read_articles, survey_articles
from ray_paprika.readers.articles.formats import read_file
from ray_paprika.settings.schema import Config

A, B, C = STEPS = ["Boil the water", "Steep the leaves", "Pour it out"]
TEA = Article("Tea", STEPS)
LIST, BULLETS = f"1. {A}\n2. {B}\n3. {C}\n", f"- {A}\n- {B}\n- {C}\n"
HTML_LIST = f"<ol><li>{A}<li>{B}<li>{C}</ol>"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def survey_of(folder, name, content):
    write(folder, {name: content})
    return survey_articles(folder / name)


def assert_clearly_tea(survey):
    assert (survey.articles, survey.unclear, survey.not_read) == ([TEA], [], [])


TEXTS = {
    "tips and details": f"# Tea\n## Ingredients\n- water\n## Steps\n1. {A}\n  - tip\n2. {B}\n3. {C}\n## Tips\n1. Sip",
    "check boxes": f"---\na: 1\n---\n# Tea\nIngredients:\n\n- water\n\nMethod:\n\n* [ ] {A}\n* [x] {B}\n* [{C}](x)",
    "wrapped": f"1. Boil\nthe *water*\n2. Steep\n   the leaves\n3. {C}",
    "brackets": f"Tea\r\n\r\n1) {A}\r\n2) {B}\r\n3) {C}\r\n",
    "bare labels": f"Ingredients:\n- water\nSteps:\n{BULLETS}Notes:\n- Sip it",
    "capitals": f"INGREDIENTS\nwater\nleaves\n\nDIRECTIONS\n{A}\n\n{B}\n\n{C}\n\nNOTES\nSip it",
    "a line each": f"Ingredients\nwater\nleaves\nDirections\n{A}\n{B}\n{C}",
    "typed bullets": f"• {A}\n• {B}\n• {C}",
    "step words": f"Step 1: {A}\nStep 2: {B}\nSTEP 3 - {C}",
    "bold steps": f"**Step 1.** {A}\n\n**Step 2.** {B}\n\n**Step 3.** {C}\n\nServe with:\n- cake",
    "steps below numbers": f"**Step 1**\n\n{A}\n\n**Step 2**\n{B}\n\nStep 3:\n{C}",
    "steps in bullets": f"- Step 1: {A}\n- Step 2: {B}\n- Step 3: {C}",
    "numbers in bullets": f"## Steps\n- 1. {A}\n- {B}\n- 3. {C}",
    "spelt numbers": f"# Tea\n## Step One: {A}\nWait.\n## Step Two: {B}\nWait.\n## Step Three: {C}",
    "roman": f"I. {A}\nII. {B}\nIII. {C}",
    "lettered parts": f"Method\n\nA. Pot\n1. {A}\n2. {B}\n\nB. Cup\n1. {C}",
    "served with": f"## Steps\n{BULLETS}\nServe with:\n- cake\n### Tips for success\n- Sip it",
    "supplies as preparation": f"## Preparation\n- Kettle\n- Mug\n## Steps\n{LIST}",
    "described method": f"---\nmethod: steeping in a big pot\n2024: yes\n---\n{LIST}",
    "pasted": f"\x1b[32m1. {A}\x1b[0m\n2.\xa0{B}\0\n3. {C}",
    "indented": f"    1. {A}\n    2. {B}\n    3. {C}",
    "indented under a label": f"Tools\n\n- pot\n\nSteps\n\n\t1. {A}\n\t2. {B}\n\t3. {C}",
    "no spaces": f"1.{A}\n2.{B}\n3.{C}",
    "letters": f"a) {A}\nb) {B}\nc) {C}",
    "circled": f"材料\n・水\n作り方\n① {A}\n② {B}\n③ {C}",
    "chinese numbers": f"1、{A}\n2、{B}\n3、{C}",
    "chinese ordinals": f"第一步\uff1a{A}\n\n第二步\uff1a{B}\n\n第三步\uff1a{C}",
    "unlisted step word": f"Hatua 1: {A}\n\nHatua 2: {B}\n\nHatua 3: {C}\n\nFigure 1: pot\n\nFigure 2: cup",
    "interrupted": f"## Method\n1. {A}\n\nAt the table:\n\n1. {B}\n### Finish\n- {C}",
    "note between steps": f"## Method\n1. {A}\n\n**Note:**\n\nIt is hot.\n\n2. {B}\n3. {C}",
    "warning between steps": f"## Method\n1. {A}\n### Warning\nIt is hot.\n\n2. {B}\n3. {C}",
    "numbering goes on": f"## Method\n1. {A}\n2. {B}\n## At the table\n3. {C}",
    "inherited": f"## Tools\n### Hot\n1. pot\n## Steps\n### Hot\n- {A}\n### Mix the ingredients\n- {B}\n- {C}",
    "parts": f"Ingredients:\n- water\n\nFor the cup:\n- milk\n\nMethod:\n\nFor the pot:\n- {A}\n\nFor the cup:\n- {B}\n- {C}",
    "no heading after supplies": f"## Ingredients\n- water\n\n{LIST}",
    "asides": f"# Tea\n{LIST}## Next steps\n1. Try coffee\n## Safety instructions\n1. Take care",
    "contents": f"# Tea\n1. [One](#a)\n2. [Two](#b)\n## Brewing\n{LIST}",
    "step headings": f"# Tea\n## Kit\n- pot\n## Step 1: {A}\n1. Wait\n## Step 2: {B}\nWait.\n## Step 3: {C}",
    "main step headings": f"# Tea\n# Step 1: {A}\n# Step 2: {B}\n# Step 3: {C}",
    "german headings": f"# Tea\n### Schritt 1\n{A}\n### Schritt 2\n{B}\n### Schritt 3\n{C}\n## Tipps\n- Zucker",
    "numbered headings": f"# Tea\n## Tools\n- pot\n## 1. {A}\nWait.\n## 2. {B}\nWait.\n## 3. {C}\nDone.",
    "plain headings": f"# Tea\n## Steps\n### {A}\nWait.\n### {B}\nWait.\n### {C}\nDone.",
    "all main headings": f"# Tea\n# Zutaten\n- Wasser\n# Zubereitung\n{BULLETS}# Tipps\n- Zucker",
    "russian": f"# Tea\n## Ингредиенты\n1. вода\n## Приготовление\n{BULLETS}",
    "unknown headings": f"# Tea\n## Viungo\n- 1 l maji\n- 5 g chai\n## Maelekezo\n{BULLETS}",
    "numbered amounts": f"# Tea\n## Viungo\n1. 1 l maji\n2. 5 g chai\n## Maelekezo\n{LIST}",
    "sop": f"# Tea\n## 1. Scope\n1.1 All tea\n1.2 No coffee\n## 2. Procedure\n2.1 {A}\n2.2 {B}\n2.2.1 Wait\n2.3 {C}",
    "sop in text": f"1. Purpose\nTea.\n\n2. PPE\n- Gloves\n\n3. Procedure\n3.1 {A}\n3.2 {B}\n3.3 {C}\n\n4. Records\n4.1 Log it\n4.2 Sign",
    "sop with points": f"1.0 PURPOSE\nTea.\n2.0 PROCEDURE\n2.1 {A}\n2.2 {B}\n2.3 {C}\n3.0 REFERENCES\n3.1 ISO 3103",
    "sop in groups": f"## 5 Procedure\n5.1 Pot\n5.1.1 {A}\n5.1.2 {B}\n5.2 Cup\n5.2.1 {C}",
    "sop in lower case": f"## Procedure\n3.1 {A}\n3.2 {B}\n3.3 {C}\n## Tools\n1.5 kg weight",
    "sop unknown": f"# Tea\n## 1. Syfte\nTe.\n## 2. Skydd\n- Handskar\n## 3. Utförande\n3.1 {A}\n3.2 {B}\n3.3 {C}",
    "table": f"| # | Who | Action |\n|-|-|-|\n|1|The cook on duty today|{A}|\n|2||{B}|\n|3||{C}|\n\nTools:\n- pot",
    "table of parts": f"| No | Part | Qty |\n|-|-|-|\n|1|Pot|1|\n|2|Cup|2|\n\n{LIST}",
    "unknown table": f"| Nr | Åtgärd |\n|-|-|\n|1|{A}|\n|2|{B}|\n|3|{C}|",
    "prose": f"# Tea\n{A}:\n- 1 l water\n\n{B}:\n- 5 g leaves\n- sugar\n\n{C}",
    "prose under a heading": f"# Tea\nI love it.\n## Ingredients\n- water\n## Method\n{A}\n\n{B}\n\n{C}",
    "html in markdown": f"# Tea\n<!-- 1. no -->\n\n{HTML_LIST}\n\n```\n1. code\n```",
    "no words": f"1. {A}\n2. .\n3. {B}\n4. ![](x.png)\n5. {C}",
}


@pytest.mark.parametrize("kind", TEXTS)
def test_written_steps(tmp_path, kind):
    assert_clearly_tea(survey_of(tmp_path, "Tea.MD", TEXTS[kind]))


def recipe(instructions, kind="Recipe", key="recipeInstructions"):
    return {"@type": kind, "name": "Tea", "recipeIngredient": ["water"], key: instructions}


def step(text, **fields):
    return {"@type": "HowToStep", "text": text, **fields}


def section(*parts):
    return {"@type": "HowToSection", "name": "Part", "itemListElement": list(parts)}


def page(record, body=""):
    return f'<script type="application/ld+json">{json.dumps(record)}</script><body>{body}'


DIRECTED = {
    "@type": "HowToStep",
    "itemListElement": [step(A) | {"@type": "HowToDirection"}, {"@type": "HowToTip"}],
}
RECORDS = {
    "strings": recipe(STEPS),
    "lines": recipe("\n".join(STEPS)),
    "html": recipe(HTML_LIST),
    "escaped": recipe([step(f"<p>{A}</p>"), step(B.replace(" ", "&nbsp;")), step(C, name="Pour")]),
    "sections": recipe([section(step(A), step(B)), section(step(C))]),
    "positions": recipe([step(C, position=10), step(A, position="1"), step(B, position=2)]),
    "directions": recipe([DIRECTED, step(B), {"@type": "HowToStep", "name": C}], "HowTo", "step"),
    "graph": {"@graph": [{"@type": "WebPage", "name": "Site"}, recipe(STEPS, ["Recipe", "NewsArticle"])]},
    "references": [recipe([{"@id": "#a"}, step(B), step(C)]), step(A, **{"@id": "#a"})],
}
MICRO_STEPS = "".join(
    f'<div itemprop="step" itemscope itemtype="https://schema.org/HowToStep"><p itemprop="text">{text}</p></div>'
    for text in STEPS
)
SITE = (
    '<title>Site</title><nav><ol><li>Home<li>Drinks</ol></nav><div class="sidebar"><ol><li>Top ten</ol></div>'
)
FILES = {
    **{f"{kind}.json": json.dumps(record) for kind, record in RECORDS.items()},
    **{f"{kind}.html": page(record, "<ol><li>Subscribe</ol>") for kind, record in RECORDS.items()},
    "plain.json": json.dumps([{"title": "Tea", "steps": STEPS}]),
    "plain.yaml": f"name: Tea\nprep: 5 min\nsteps:\n- step: {A}\n- step: {B}\n- step: {C}",
    "listed.md": f"---\ntitle: Tea\ningredients:\n- water\ndirections:\n{BULLETS}---\n- a remark",
    "titled.md": f"---\ntitle:\t'Tea'\n---\n# Ingredients\n- water\n# Steps\n{LIST}",
    "toml.md": f'+++\ntitle = "Tea"\n+++\n{LIST}',
    "body.html": f"{SITE}<h1>Tea</h1><h2>Tools</h2><ul><li>pot</ul><div><h2>Steps</h2></div>{HTML_LIST}",
    "broken record.html": f'<script type="application/ld+json">{{</script><h1>Tea</h1>{HTML_LIST}',
    "empty record.html": page(recipe([]), f"<h1>Tea</h1>{HTML_LIST}"),
    "breaks.htm": f"<title>Tea</title><table><tr><td>1. {A}<br>2. {B}<br>3. <b>{C}</b></table>",
    "code page.html": f'<meta charset="windows-1252"><h1>Tea</h1><p>Thé</p>{HTML_LIST}'.encode("cp1252"),
    "microdata.html": f'<div itemscope itemtype="http://schema.org/HowTo"><b itemprop="name">Tea</b>{MICRO_STEPS}',
    "microdata list.html": '<div itemscope itemtype="http://schema.org/Recipe"><b itemprop="name">Tea</b>'
    f'<div itemprop="recipeInstructions">{HTML_LIST}</div></div>',
    "styles.docx": docx(
        paragraph("Tea", "T"),
        paragraph("Kit", "H1") + paragraph("pot", list_id=BULLETED),
        paragraph("Brewing", "H1") + numbered(A) + numbered("Wait", level=1),
        paragraph("It is hot.") + numbered(B, C),
    ),
    "outline.docx": docx(
        paragraph("Tea", bold=True),
        numbered("Scope") + numbered("All tea", level=1),
        numbered("Procedure") + numbered(*STEPS, level=1),
        numbered("Sign-off") + numbered("Sign the log", level=1),
    ),
    "typed.docx": docx(paragraph("Tea", "H1"), *(paragraph(f"{n}.\t{s}") for n, s in enumerate(STEPS, 1))),
    "table.docx": docx(
        paragraph("Tea", "H1"),
        table(("Rev", "Description"), ("1", "First"), ("2", "Second")),
        table(("Step", "Action", "Check"), *(("", text, "") for text in STEPS)),
    ),
    "form.docx": docx(paragraph("Tea", "H1"), table(("Purpose", "Tea"), ("Procedure", numbered(*STEPS)))),
    "tasks.xlsx": xlsx(Notes=[["Hello"]], Steps=[["Task", "Step"], ["Tea", A], [None, B], [None, C]]),
    "Tea.xlsx": xlsx(
        Sheet1=[["Procedure"], ["Step", "Action", "Who"], *([n, s, "me"] for n, s in enumerate(STEPS))]
    ),
    "numbers.csv": f"task,step,description\nTea,1,{A}\nTea,2,{B}\nTea,3,{C}",
    "Tea.csv": f"Step,Task\n1,{A}\n2,{B}\n3,{C}",
    "cells.csv": f'title,ingredients,directions\nTea,water,"{LIST}"',
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_article(tmp_path, name):
    assert_clearly_tea(survey_of(tmp_path, name, FILES[name]))
    assert_clearly_tea(survey_articles(tmp_path))


@pytest.mark.parametrize(
    "text",
    ["Press <Enter> to go on", "<Menu> opens it", "Use 2*3*4 cups", "350. degrees", "Type <file name> & go"],
)
def test_a_steps_text_stays_text(tmp_path, text):
    survey = survey_of(tmp_path, "a.md", f"1. <b>Start</b> `<it>`\n2. {text}\n3. Stop")
    assert survey.articles[0].steps == ["Start <it>", text, "Stop"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", f"# Tea\n{LIST}# Toast\n1. Slice"),
        ("a.md", f"# Tea\n# Tools\n- pot\n# Steps\n{LIST}# Toast\n# Tools\n- knife\n# Steps\n1. Slice"),
        (
            "a.md",
            f"## Tea\n### Tools\n- pot\n### Steps\n{LIST}## Toast\n### Tools\n- knife\n### Steps\n- Slice",
        ),
        ("a.html", page([recipe(STEPS), recipe(["Slice"]) | {"name": "Toast"}])),
        ("a.xlsx", xlsx(Tea=[["Step"], [A], [B], [C]], Toast=[["Step"], ["Slice"]])),
        ("a.csv", f"Task;Step\nTea;{A}\n;{B}\nToast;Slice\ntea;{C}"),
    ],
    ids=range(6),
)
def test_a_file_of_two_articles(tmp_path, name, content):
    survey = survey_of(tmp_path, name, content)
    assert (survey.articles, survey.unclear) == ([TEA, ("Toast", ["Slice"])], [])


@pytest.mark.parametrize(
    "text",
    [
        f"# Tea\n## Viungo\n- maji\n- chai\n## Maelekezo\n{BULLETS}",
        f"# Tea\n## Steps\n{LIST}## Biscuits\n1. Bake",
        f"# Tea\n## Ingredients\n- water\n\n{A}\n\n{B}\n\n{C}",
        f"# Tea\n## Viungo\n- maji\n- chai\n## Maelekezo\n{A}\n\n{B}\n\n{C}",
        f"## Preparation\n1. {A}\n## Brewing\n1. {B}\n2. {C}",
        f"---\ntitle: [\n---\n{LIST}",
        f"| Nr | Vem | Åtgärd |\n|-|-|-|\n|1|Kock|{A}|\n|2|Kock|{B}|\n|3|Kock|{C}|",
    ],
)
def test_a_guess_is_listed_as_unclear(tmp_path, text):
    survey = survey_of(tmp_path, "Tea.md", text)
    assert survey.articles == [TEA]
    assert [note.file for note in survey.unclear] == ["Tea.md"]


def test_every_file_is_accounted_for_in_a_folder_and_an_archive(tmp_path, capsys):
    files = {
        "Tea/README.md": LIST.encode(),
        "README.md": b"1. Clone it\n2. Build it",
        "essay.txt": b"Tea is good.\n\nI like it.",
        "scan.pdf": b"%PDF",
        "cut.docx": b"PK",
        "old.md": "1. Thé".encode("cp1252"),
        "labels.csv": b"video,task,step,start,end\nv,Tea,Boil,0,1",
    }
    write(tmp_path / "all", files)
    write(tmp_path, {"all.zip": zipped(files), "all.tgz": tarred(files)})
    assert ray_paprika.read_articles(tmp_path / "all") == [TEA]
    assert "scan.pdf: .pdf files are not read. Save it as" in capsys.readouterr().err
    survey = survey_articles(tmp_path / "all")
    reasons = dict(survey.not_read)
    assert reasons.keys() == files.keys() - {"Tea/README.md"}
    assert "UTF-8" in reasons["old.md"] and "annotations" in reasons["labels.csv"]
    assert survey == survey_articles(tmp_path / "all.zip") == survey_articles(tmp_path / "all.tgz")


def test_numbered_json(tmp_path):
    (tmp_path / "Make-Tea.json").write_text(json.dumps({n: {"text": n} for n in ("10", "2", "1")}))
    assert read_articles(str(tmp_path)) == [("Make Tea", ["1", "2", "10"])]


ALIASES = (
    "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)) + "steps: *a9"
)
REFUSED = {
    "steps.tar.gz": (lambda: tarred({"a.md": b"1. a\n" * 1_000_001}), "1,000,001 steps"),
    "bullets.md": (lambda: "- a\n" * 200_000, "lines and marks; the limit"),
    "name.tgz": (lambda: tarred({"a" * 100_000: b""}), "header is too long"),
    "deep.md": (lambda: "- " * 5000 + "a", "nested"),
    "deep.html": (lambda: "<div>" * 5000 + HTML_LIST, "nested"),
    "deep.json": (lambda: "[" * 100_000, "nested"),
    "deep.yaml": (lambda: "steps: " + "[" * 600, "nested"),
    "deep.docx": (lambda: docx("<w:tbl><w:tr><w:tc>" * 2000, "</w:tc></w:tr></w:tbl>" * 2000), "nested"),
    "aliases.yaml": (lambda: ALIASES, "aliases"),
    "tags.docx": (lambda: docx("<w:p/>" * 300_000), "tags; the limit"),
    "entities.docx": (lambda: docx(prolog='<!DOCTYPE a [<!ENTITY a "a">]>'), "entities"),
    "a.pdf": (lambda: "%PDF", "Save it as"),
    "dish.csv": (lambda: "dish,step\nTea,Boil\nToast,Slice", "no task column"),
    "numbers.csv": (lambda: "task,step\nTea,1\nTea,2", "needs its text"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_the_cause(tmp_path, name):
    make, cause = REFUSED[name]
    with pytest.raises(UserError, match=cause):
        survey_of(tmp_path, name, make())


@pytest.mark.parametrize(
    ("limit", "name", "content"),
    [
        ("STEPS", "a.md", BULLETS),
        ("ARCHIVE_BYTES", "a.zip", zipped({"a.md": LIST})),
        ("ARCHIVE_FILES", "a.tgz", tarred(dict.fromkeys("abc", b""))),
    ],
    ids=["steps", "bytes", "files"],
)
def test_limits(tmp_path, monkeypatch, limit, name, content):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(UserError, match="the limit is 2"):
        survey_of(tmp_path, name, content)


LINES = sorted({line for text in TEXTS.values() for line in text.split("\n")})


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=15), st.lists(st.just(""), max_size=1))
def test_any_mix_of_lines_is_read_without_inventing_words(lines, gap):
    text = "\n".join(["", *gap, ""]).join(lines)
    for article in read_file("a.md", text.encode(), ".md", "a").articles:
        assert all(word in text for step in article.steps for word in step.split())


def test_real_wikihow():
    survey = survey_articles(shared("wikihow/how_to_steps.tar.gz"))
    assert (len(survey.articles), len(survey.not_read), survey.unclear) == (2110, 1, [])
    assert sum(len(article.steps) for _, article in survey.written) == 33_413
    assert sum(len(article.steps) for article in survey.articles) == 33_348  # 65 are a lone mark


def test_shared_cases():
    survey = survey_articles(shared("../cases/articles"))
    assert (survey.unclear, survey.not_read) == ([], [])
    counts = [len(article.steps) for article in survey.articles]
    assert counts == [3, 2, 3, 5, 2, 2, 3, 4, 4, 4, 4, 3, 5, 3, 3, 4, 2, 2, 7]


def knowledge_of(folder, files, rows, **settings):
    """With embeddings in which each text of `rows` has an axis of its own."""
    write(folder / "articles", files)
    texts = sorted(set(rows))
    np.save(folder / "rows.npy", np.eye(len(texts))[[texts.index(text) for text in rows]])
    paths = {"articles": folder / "articles", "embeddings": folder / "rows.npy"}
    made, _ = knowledge.make_knowledge(Config(output=folder / "out", knowledge=paths | settings))
    assert made.headlines == [texts[axis] for axis in made.embeddings.argmax(1)]
    return made.headlines


@pytest.mark.parametrize("rows", [[A, B], [A, ".", B]])
def test_embeddings_may_have_rows_for_steps_with_no_words(tmp_path, rows):
    assert knowledge_of(tmp_path, {"a.md": f"1. {A}\n2. .\n3. {B}"}, rows) == rows


def test_another_count_of_rows_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"2 steps.*there are 3"):
        knowledge_of(tmp_path, {"a.md": f"1. {A}\n2. .\n3. {B}"}, [A])


@pytest.mark.parametrize("rows", [[A, B, A, C, "Sip"], [A, C, "Sip", A, B]])
def test_repeated_steps_show_the_order_of_the_rows(tmp_path, rows):
    files = {"2.md": f"1. {A}\n2. {B}", "10.md": f"1. {A}\n2. {C}\n3. Sip"}
    assert knowledge_of(tmp_path, files, rows) == rows


@pytest.mark.parametrize("names", [("2.md", "10.md"), ("apple.md", "Bread.md")])
def test_an_order_that_nothing_shows_is_asked_for(tmp_path, names):
    files = dict(zip(names, [f"1. {A}", f"1. {B}"], strict=True))
    with pytest.raises(UserError, match="file_order"):
        knowledge_of(tmp_path, files, [A, B])
    assert knowledge_of(tmp_path, files, [A, B], file_order="natural") == [A, B]
    assert knowledge_of(tmp_path, files, [B, A], file_order="characters") == [B, A]


def test_steps_that_the_model_cannot_read_merge_only_by_their_words(tmp_path):
    transformers = pytest.importorskip("transformers")
    from ray_paprika.encoders.languages import Languages

    letters = "abcdefghijklmnopqrstuvwxyzсоль盐撒"
    words = ["[UNK]", "boil", "heat", "the", "water", *letters, *(f"##{letter}" for letter in letters)]
    vocabulary = {word: n for n, word in enumerate(words)}
    transformers.BertTokenizer(vocabulary, do_lower_case=True).save_pretrained(tmp_path)
    articles = [
        [A, "Heat the water", "撒盐"],
        ["搅拌", "撒盐。", "Соль"],
        ["Wasser kochen", "Schraube lösen"],
    ]
    languages = Languages(str(tmp_path))
    unreadable = np.concatenate([languages.unreadable(steps) for steps in articles])
    steps = [step for article in articles for step in article]
    nodes = merge_readable_steps(np.ones((8, 2)), steps, unreadable, 0.09, "single")
    assert nodes.tolist() == [0, 0, 1, 2, 1, 3, 4, 5]
