"""What common headings mean. Where none is known, the shape of the document decides."""

# ruff: noqa: RUF001, E501

import enum
import functools
import re
import unicodedata


class Role(enum.Enum):
    OPEN = enum.auto()  # nothing is known
    STEPS = enum.auto()
    SUPPLIES = enum.auto()  # ingredients, tools
    ASIDE = enum.auto()  # tips, references, scope


def _words(text: str) -> frozenset[str]:
    return frozenset(plain(word) for word in re.split(r"[,\n]", text) if word.strip())


def plain(text: str) -> str:
    """Lower case without accents, digits, punctuation, emoji or a remark in brackets."""
    text = unicodedata.normalize("NFKD", text[:200]).casefold()
    text = re.sub(r"\(.*?\)|['\N{RIGHT SINGLE QUOTATION MARK}\u0300-\u036f]", "", text)
    letters = "".join(c if unicodedata.category(c)[0] in "LM" and c != "\ufe0f" else " " for c in text)
    return re.sub(r"^[ivx]+ |^[一二三四五六七八九十]+ ", "", " ".join(letters.split()))


# A line for each group of languages.
STEPS = _words("""
    steps, instructions, instruction, directions, method, procedure, procedures, step by step, what to do
    how to make it, how to make, how to do it, work instructions, recipeinstructions, walkthrough, protocol
    zubereitung, anleitung, schritte, arbeitsschritte, vorgehen, vorgehensweise, durchführung, ablauf
    bereiding, bereidingswijze, werkwijze, stappen, instructies
    étapes, méthode, marche à suivre, mode opératoire, réalisation
    pasos, instrucciones, elaboración, procedimiento, preparación, modo de preparación
    passos, instruções, modo de preparo, modo de fazer, preparo, preparação, passo a passo
    procedimento, istruzioni, preparazione, passaggi, mod de preparare
    gör så här, instruktioner, tillagning, fremgangsmåde, fremgangsmåte, slik gjør du, ohje, valmistusohje
    przygotowanie, sposób przygotowania, wykonanie, kroki, instrukcja, postup, elkészítés, elkészítése
    приготовление, способ приготовления, инструкция, шаги, порядок действий, приготування, кроки
    εκτέλεση, οδηγίες, yapılışı, hazırlanışı, adımlar, الخطوات, طريقة التحضير, الطريقة, אופן ההכנה, הוראות
    cara membuat, langkah langkah, cách làm, các bước, วิธีทำ, विधि, बनाने की विधि
    步骤, 步驟, 操作, 做法, 作法, 制作方法, 製作方法, 流程, 手順, 作り方, 만드는 법, 만드는 방법, 조리법, 조리 순서, 절차
""")
# These head the whole method in some documents, and only its first part in others.
FIRST_STEPS = _words("preparation, preparations, prep, vorbereitung, voorbereiding, 准备工作, 下準備")
SUPPLIES = _words("""
    ingredients, ingredient, equipment, materials, material, tools, supplies, parts, parts list, utensils, ppe
    what you need, what you will need, what youll need, you need, you will need, youll need, things youll need
    shopping list, requirements, prerequisites, bill of materials, reagents, personal protective equipment
    zutaten, werkzeug, werkzeuge, materialien, voraussetzungen, ingrediënten, benodigdheden, gereedschap
    matériel, ustensiles, outils, prérequis, ingredientes, materiales, herramientas, utensilios, materiais
    ferramentas, ingredienti, occorrente, strumenti, ingrediente, ingredienser, ainekset, składniki, narzędzia
    suroviny, ingredience, hozzávalók, ингредиенты, продукты, инструменты, материалы, состав, інгредієнти
    υλικά, malzemeler, المكونات, المقادير, מצרכים, bahan, bahan bahan, nguyên liệu, ส่วนผสม, วัตถุดิบ, सामग्री
    成分, 原料, 材料, 食材, 配料, 用料, 用量, 调料, 調味料, 工具, 道具, 用意するもの, 재료, 준비물
""")
ASIDES = _words("""
    tips, tip, pro tip, notes, note, warnings, warning, caution, safety, hazards, precautions, troubleshooting
    variations, variation, substitutions, alternatives, storage, nutrition, nutrition facts, serving suggestions
    next steps, whats next, further reading, see also, related, references, reference, sources, source, links, resources
    credits, based on, comments, reviews, faq, faqs, contents, table of contents, about, info, tags, license
    introduction, overview, summary, background, description, purpose, scope, definitions, responsibilities
    revision history, change history, changelog, approval, approvals, records, appendix, contributing
    sign off, common mistakes, mistakes to avoid, expected results
    tipps, tipp, hinweise, hinweis, anmerkungen, notizen, varianten, quellen, quelle, nährwerte, sicherheit
    zweck, geltungsbereich, inhalt, opmerkingen, bronnen
    conseils, conseil, astuces, astuce, remarques, remarque, variantes, sécurité, objet, sommaire
    consejos, consejo, notas, nota, advertencias, referencias, seguridad, objetivo, alcance, dicas, dica
    observações, consigli, varianti, avvertenze, vinkit, wskazówki, uwagi, poznámky, notlar, püf noktaları
    советы, совет, примечания, примечание, источники, поради, نصائح, ملاحظات, הערות, lưu ý, catatan
    注, 注意, 注意事项, 注意事項, 提示, 小贴士, 贴士, 备注, 備註, 附加内容, 参考, 参考资料, 简介, 目的, 范围, 营养成分
    ポイント, コツ, メモ, 팁, 주의사항, 참고
""")
STEP_WORDS = _words("""
    step, schritt, stap, étape, paso, passo, etapa, passaggio, pasul, steg, trin, trinn, vaihe, krok, lépés
    шаг, крок, βήμα, adım, الخطوة, שלב, langkah, bước, ขั้นตอนที่, चरण, 步骤, 步驟, 手順, ステップ, 단계
""")
# "Figure 1:" and "Figure 2:" count something else.
NOT_STEP_WORDS = _words("""
    figure, fig, photo, image, table, page, option, method, way, version, variant, example, part, section, phase
    stage, chapter, day, week, recipe, serves, rev, revision, abbildung, teil, tag, methode, parte, partie, 方法
""")
FOR = re.compile(r"(for|fur|voor|pour l[ae]?s?|para|per|для|dla) ")
ACTION_COLUMNS = _words("action, actions, activity, operation, aktion, tätigkeit, acción, azione, действие")
QUANTITY_COLUMNS = _words(
    "qty, quantity, amount, part, tool, menge, quantité, cantidad, 数量, date, rev, version"
)

ROLES = (
    dict.fromkeys(STEPS | FIRST_STEPS, Role.STEPS)
    | dict.fromkeys(SUPPLIES, Role.SUPPLIES)
    | dict.fromkeys(ASIDES, Role.ASIDE)
)
UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana, Chinese
LONGEST_HEADING = 6  # words


def count_words(text: str) -> float:
    """Where a script has no spaces, two characters count as a word."""
    spaced, characters = UNSPACED.subn(" ", text)
    return characters / 2 + len(re.findall(r"\S*\w\S*", spaced[:2000]))


@functools.lru_cache(4096)
def role_of(heading: str) -> Role:
    """The role of a heading that is a known term, or several: "Tools and materials"."""
    parts = re.split(r"&|/|,| and | und | et | y |和|与", heading[:200], flags=re.IGNORECASE)
    roles = {ROLES.get(plain(part), Role.OPEN) for part in parts}
    return ROLES.get(plain(heading)) or (roles.pop() if len(roles) == 1 else Role.OPEN)


@functools.lru_cache(4096)
def hinted_role(heading: str) -> Role:
    """The role of a heading that begins or ends with a known term: "Directions for the sauce"."""
    if role_of(heading) is not Role.OPEN or count_words(heading) > LONGEST_HEADING:
        return role_of(heading)
    text = plain(heading)
    cuts = [n for n in range(2, len(text) - 1) if text[n] == " " or UNSPACED.match(text[n])]
    roles = {ROLES.get(end.strip()) for cut in cuts for end in (text[:cut], text[cut:])}
    # "Safety instructions" are not the steps.
    return next((role for role in (Role.ASIDE, Role.STEPS, Role.SUPPLIES) if role in roles), Role.OPEN)


def opens_as_an_aside(heading: str) -> bool:
    """As "Tips for success" does, and "Note the level" does not."""
    first = plain(heading).partition(" ")[0]
    return first in ASIDES and first.endswith(("s", "ing"))


def names_a_part(heading: str) -> bool:
    """As "For the sauce" does."""
    return count_words(heading) <= 4 and bool(FOR.match(plain(heading)))


def names_the_method(heading: str) -> bool:
    return role_of(heading) is Role.STEPS and plain(heading) not in FIRST_STEPS
