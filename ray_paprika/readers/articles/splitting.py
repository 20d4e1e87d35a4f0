"""The articles in a document, and their titles."""

from ray_paprika.readers.articles.article import Article, Reading
from ray_paprika.readers.articles.document import Block
from ray_paprika.readers.articles.markers import Markers
from ray_paprika.readers.articles.outline import Section, assign_roles, outline
from ray_paprika.readers.articles.picking import pick_steps
from ray_paprika.readers.articles.typed import SECTION, markers_of, restore_structure
from ray_paprika.readers.articles.vocabulary import Role, names_the_method, role_of

PARTS_OR_ARTICLES = (
    "its main headings may be parts of one article or several articles. Give each its own file"
)


def read_document(blocks: list[Block], fallback_title: str, stated_title: str = "") -> Reading:
    """`stated_title` is one from the front matter, and says that the file is one article."""
    markers = markers_of(blocks)
    root = outline(restore_structure(blocks, markers))
    titles = _titles(root, markers)
    if len(titles) > 1 and not stated_title:
        return _several(root, titles, markers, fallback_title)
    title = stated_title or fallback_title
    if titles and _is_title(root, titles, stated_title):
        title = titles[0].heading
        _dissolve(root, titles[0])
        parts = [child for child in root.children if _is_whole(child)]
        if len(parts) > 1:  # a cookbook, or a cake and its icing
            return _each(parts, markers)._replace(doubt=PARTS_OR_ARTICLES)
    return _one(root, title, markers)


def _titles(root: Section, markers: Markers) -> list[Section]:
    """The top headings that name neither a section nor a step."""
    top = min((child.level for child in root.children), default=SECTION)
    headings = [child for child in root.children if child.level == top < SECTION and child.heading]
    titles = [one for one in headings if role_of(one.heading) is Role.OPEN]
    if len(root.children) == 1 and top <= 1 and role_of(root.children[0].heading) is Role.ASIDE:
        return headings  # "Safety" is all that it is about
    if len(headings) > 1:
        titles = [one for one in titles if not markers.find(one.heading) or _is_whole(one)]
    if top <= 1 or all(map(_is_whole, titles)):
        return titles
    return titles if len(root.children) == 1 and not root.blocks else []


def _is_title(root: Section, titles: list[Section], stated_title: str) -> bool:
    first = titles[0]
    if stated_title and (len(titles) > 1 or first.level > 1):
        return first.heading == stated_title
    is_first = first is next(child for child in root.children if child.level == first.level)
    return is_first and not any(block.numbered for block in root.lists)


def _is_whole(section: Section) -> bool:
    """Whether it has a heading for its steps, and that is not all it has."""
    named = any(names_the_method(child.heading) for child in section.children)
    return named and role_of(section.heading) is Role.OPEN and len(section.children) > 1


def _dissolve(root: Section, title: Section) -> None:
    """A title has no role, even if it reads "Tips for tea"."""
    place = root.children.index(title)
    root.children[place : place + 1] = title.children
    root.blocks += title.blocks


def _several(root: Section, titles: list[Section], markers: Markers, fallback_title: str) -> Reading:
    """Top headings such as "Ingredients" belong to the title above them."""
    groups: list[Section] = []
    is_title = set(titles)
    for child in root.children:
        if child in is_title:
            groups.append(
                Section(child.heading, child.level, blocks=child.blocks[:], children=child.children[:])
            )
        elif groups:
            groups[-1].children.append(child)
    loose = [child for child in root.children if child not in is_title and names_the_method(child.heading)]
    starts_with_title = root.children[0] in is_title
    if len(loose) == 1:  # one method, so the other headings are its neighbours
        if starts_with_title:
            _dissolve(root, titles[0])
        return _one(root, titles[0].heading if starts_with_title else fallback_title, markers)
    reading = _each(groups, markers)
    found = [article for article in reading.articles if article.steps]
    if len(found) < len(groups) or any(block.numbered for block in root.lists):
        if len(found) == 1 and not groups[0].children and not groups[0].lists:
            found = [Article(groups[0].heading, found[0].steps)]
        return Reading(found, PARTS_OR_ARTICLES)
    return reading


def _each(sections: list[Section], markers: Markers) -> Reading:
    readings = [_one(section, section.heading, markers) for section in sections]
    doubt = next((reading.doubt for reading in readings if reading.doubt), "")
    return Reading([article for reading in readings for article in reading.articles], doubt)


def _one(section: Section, title: str, markers: Markers) -> Reading:
    assign_roles(section)
    steps, doubt = pick_steps(section, markers)
    return Reading([Article(title, steps)], doubt)
