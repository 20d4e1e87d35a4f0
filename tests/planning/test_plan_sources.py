import pytest
from support import shared

from ray_paprika.errors import UserError
from ray_paprika.planning.keywords import distinctive_words, keyword_coverage
from ray_paprika.planning.youcook2 import read_youcook2, with_keywords


def test_keywords_are_what_the_other_plans_lack():
    peers = [["boil the water", "add tea leaves"], ["heat water", "add the leaves and milk"], ["brew leaves"]]
    steps = ["warm the water for the chai", "add leaves and milk", "grate ginger and cardamom"]
    assert distinctive_words(steps, peers, "chai", 5) == ["cardamom", "ginger", "milk"]
    assert distinctive_words(steps, peers, "chai", 2) == ["cardamom", "ginger"]


def test_youcook2():
    training, validation = read_youcook2(str(shared("youcook2")))
    validation = with_keywords(validation, training, 10)
    assert (len(training), len(validation), len({plan.objective for plan in training})) == (1333, 457, 89)
    assert all(keyword_coverage(plan.keywords, plan.steps) == 1 for plan in validation if plan.keywords)


def test_a_folder_that_is_not_youcook2(tmp_path):
    with pytest.raises(UserError, match=r"label_foodtype\.csv"):
        read_youcook2(str(tmp_path))
