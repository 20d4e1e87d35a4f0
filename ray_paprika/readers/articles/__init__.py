"""How-to articles, from documents, records and tables.

files → markdown, web, word → blocks (`document`) → typed → outline → picking → articles
      → records, sheets ────────────────────────────────────────────────────→ articles
"""

from ray_paprika.readers.articles.article import Article
from ray_paprika.readers.articles.collection import Note, Survey, read_articles, survey_articles

__all__ = ["Article", "Note", "Survey", "read_articles", "survey_articles"]
