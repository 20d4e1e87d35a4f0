import json

import pytest
from support import shared

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers.articles import Article, read_articles


def test_real_wikihow_drops_blank_steps_and_the_empty_article():
    articles = read_articles(str(shared("wikihow/how_to_steps.tar.gz")))
    assert len(articles) == 2110
    assert all(step for article in articles for step in article.steps)


@pytest.mark.parametrize(
    "text",
    [
        "# Tea\n\n## Ingredients\n- water\n## Steps\n1. Boil *water*\n   - tip\n2. Pour\n## Tips\n1. Sip",
        "---\na: 1\n---\n# Tea\nIngredients:\n\n- water\n\nMethod:\n\n* [ ] Boil\n  water\n* [Pour](http://x)",
        "Tea\r\n\r\n1) Boil water\r\n2) Pour\r\n",
        "Ingredients:\n- water\nSteps:\n- Boil water\n- Pour",
        "• Boil water\n• Pour",
        "Step 1: Boil water\nStep 2: Pour",
        "    1. Boil water\n    2. Pour",
    ],
)
def test_written_steps(tmp_path, text):
    (tmp_path / "Tea.MD").write_bytes(text.encode())
    assert read_articles(str(tmp_path)) == [Article("Tea", ["Boil water", "Pour"])]


def test_article_table_and_json_order(tmp_path):
    (tmp_path / "a.csv").write_text("Task;Step\nTea;Boil, gently\n;Pour\nToast;Slice")
    assert read_articles(str(tmp_path / "a.csv")) == [("Tea", ["Boil, gently", "Pour"]), ("Toast", ["Slice"])]
    (tmp_path / "Make-Tea.json").write_text(json.dumps({n: {"text": n} for n in ("10", "2", "1")}))
    assert read_articles(str(tmp_path)) == [("Make Tea", ["1", "2", "10"])]


def test_too_many_steps_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 2)
    (tmp_path / "a.md").write_text("- a\n- b\n- c")
    with pytest.raises(UserError, match="3 steps; the limit is 2"):
        read_articles(str(tmp_path))
