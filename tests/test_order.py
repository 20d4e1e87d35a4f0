import csv
import itertools

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import random_knowledge

import ray_paprika
from ray_paprika import UserError
from ray_paprika.pipeline import order as order_stage
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.settings.load import load_config
from ray_paprika.timelines import order_search
from ray_paprika.timelines.order import Order, closure, reduction
from ray_paprika.timelines.order_learning import Evidence, learn
from ray_paprika.timelines.order_model import Likelihood
from ray_paprika.timelines.order_pairs import count_decoded, count_recorded

# Boil water (0) and grind (1) then fill (2), in any order; brew (3); add milk (4) and sugar (5); serve (6).
COFFEE = [[0, 3], [1, 2], [2, 3], [3, 4], [3, 5], [4, 6], [5, 6]]
NAMES = ["Boil water", "Grind", "Fill", "Brew", "Add milk", "=Add sugar", "Serve"]
graphs = st.lists(st.booleans(), min_size=36, max_size=36).map(
    lambda cells: reduction(closure(np.triu(np.reshape(cells, (6, 6)), 1)))
)


def order_of(pairs, steps):
    return Order.of_learnt(np.array([0, 2, 2 + steps]), {1: np.array(pairs, int).reshape(-1, 2)})


def perform(count, seed=0):
    order, random, recordings = order_of(COFFEE, 7), np.random.default_rng(seed), []
    for _ in range(count):
        done = []
        while free := order.may_come_next(1, done):
            done.append(int(random.choice(free)))
        recordings.append(done)
    return recordings


def test_with_nothing_learnt_the_article_is_the_order():
    order = Order.of_articles(random_knowledge([1, 4]))
    assert (order.preconditions(1) == np.triu(np.ones((4, 4)), 1)).all()
    assert order.violations(1, [1, 0, 2, 3]) == {1: 0}
    assert order.violations(1, [3, 0, 1, 2]) == {3: 2}
    assert order.violations(1, [1, 2, 3, 0]) == {0: 1}  # one late step, not three early ones
    assert order.violations(1, [0, 2, 0, 3]) == order.violations(1, []) == order.violations(0, [0]) == {}


def test_what_may_come_next():
    order = order_of(COFFEE, 7)
    assert order.may_come_next(1, []) == [0, 1]
    assert order.may_come_next(1, [1]) == [0, 2]
    assert order.may_come_next(1, [1, 3]) == [4, 5]  # the skipped steps are past
    assert order.may_come_next(1, [6]) == []


@given(graphs, st.permutations(range(6)), st.integers(0, 6))
def test_the_fewest_steps_are_blamed(direct, steps, count):
    order, performed = order_of(np.argwhere(direct), 6), steps[:count]
    before, blamed = order.preconditions(1), order.violations(1, performed)

    def in_order(some):
        return not any(before[later, step] for step, later in itertools.combinations(some, 2))

    subsets = (some for size in range(count + 1) for some in itertools.combinations(performed, size))
    assert count - len(blamed) == max(map(len, filter(in_order, subsets)))
    assert in_order([step for step in performed if step not in blamed])
    for step, other in blamed.items():
        assert not in_order(sorted([step, other], key=performed.index))


@given(graphs, st.sets(st.integers(0, 5), min_size=2, max_size=4))
def test_the_chances_of_all_orders_sum_to_one(direct, performed):
    graph = direct[None], closure(direct)[None]
    chances = [np.exp(Likelihood([order], 6)(*graph)) for order in itertools.permutations(performed)]
    assert np.sum(chances) == pytest.approx(1)


def test_the_chains_visit_all_graphs_evenly(monkeypatch):
    """Of the 19 partial orders of three steps, 5 have a given direct precondition."""
    monkeypatch.setattr(order_search, "_agreed", lambda shares, _: shares)
    shares = order_search.search(lambda direct, _: np.zeros(len(direct)), np.zeros((3, 3), bool))
    assert shares[~np.eye(3, dtype=bool)] == pytest.approx(5 / 19, abs=0.03)


def test_a_graph_is_recovered_despite_mistakes_and_skips():
    recordings = [
        *perform(12),
        [3, 0, 1, 2, 6, 4, 5],
        [6, 5, 4, 3, 2, 1, 0],
        [1, 0, 3, 6],
        [0, 1, 2, 4, 3, 5, 6],
    ]
    numbers = np.array([4, 6, 0, 2, 5, 1, 3])  # they give nothing away
    renumbered = [numbers[recording].tolist() for recording in recordings]
    learnt = learn(Evidence(7, renumbered, np.zeros((7, 7)), has_article=False))
    assert sorted(learnt.tolist()) == sorted(numbers[COFFEE].tolist())


@pytest.mark.parametrize("steps", [4, 50])
def test_following_the_article_never_becomes_a_mistake(steps):
    swapped = [[0, 2, 1, *range(3, steps)]] * 8
    learnt = order_of(learn(Evidence(steps, swapped, np.zeros((steps, steps)), has_article=True)), steps)
    assert learnt.violations(1, range(steps)) == learnt.violations(1, swapped[0]) == {}
    assert learnt.violations(1, [3, 0, 1, 2]).keys() == {3}


def test_decoded_videos_free_steps_but_a_stray_one_does_not():
    def learnt(videos):
        return learn(Evidence(7, [], count_recorded(videos, 7), has_article=True)).tolist()

    backwards = [6, 5, 4, 3, 2, 1, 0]
    assert learnt([backwards]) == [[step, step + 1] for step in range(6)]
    assert learnt([*perform(200), *[backwards] * 10]) == COFFEE


def test_a_decoded_step_counts_at_its_weighted_median():
    video = np.array([0, 0, 0, 0, 0, 1, 1, 2, 2])
    step = np.array([2, 0, 1, 2, 2, -1, -1, 1, 0])
    chance = np.array([0.5, 0.9, 0.9, 0.4, 0.4, 0, 0, 1, 1])
    assert count_decoded(video, step, chance, 3).toarray().tolist() == [[0, 1, 1], [1, 0, 1], [0, 0, 0]]
    assert count_decoded(video[5:7], step[5:7], chance[5:7], 3).nnz == 0


def write_annotations(path, training, held_out=(), names=NAMES, task="Make coffee"):
    videos = [*(("train", one) for one in training), *(("test", one) for one in held_out)]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["video", "task", "step", "start", "end", "split"])
        for number, (split, ranks) in enumerate(videos):
            writer.writerows(
                [f"v{number}", task, names[r], 10 * n, 10 * n + 9, split] for n, r in enumerate(ranks)
            )
    return path


def named_pairs(preconditions):
    return sorted((row["before"], row["after"]) for row in preconditions.to_table().to_pylist())


def test_preconditions_from_a_table_alone(tmp_path):
    table = write_annotations(tmp_path / "steps.csv", perform(12), held_out=[[6, 5, 4, 3, 2, 1, 0]] * 30)
    learnt = ray_paprika.learn_preconditions(table)
    assert named_pairs(learnt) == sorted((NAMES[before], NAMES[after]) for before, after in COFFEE)
    with pytest.raises(UserError, match="no training video"):
        ray_paprika.learn_preconditions(write_annotations(table, [], held_out=[[0, 1]]))
    with pytest.raises(UserError, match="the same name in all videos"):
        ray_paprika.learn_preconditions(write_annotations(table, [range(301)], names=range(301)))
    with pytest.raises(UserError, match="crosstask"):
        ray_paprika.learn_preconditions(table, "json")


def test_a_step_that_most_repeat_is_listed_twice(tmp_path):
    table = write_annotations(tmp_path / "steps.csv", [[0, 1, 0, 2]] * 4, names=["Stir", "Heat", "Serve"])
    assert named_pairs(ray_paprika.learn_preconditions(table)) == [
        ("Heat", "Stir"),
        ("Stir", "Heat"),
        ("Stir", "Serve"),
    ]


def test_the_graph_command_needs_no_features(tmp_path, monkeypatch):
    monkeypatch.setattr(order_stage, "run_tasks", None)
    (tmp_path / "coffee.md").write_text("# Make coffee\n" + "".join(f"1. {name}\n" for name in NAMES))
    np.save(tmp_path / "steps.npy", np.eye(7, dtype="f4"))
    config = tmp_path / "config.yaml"
    config.write_text("output: out\nknowledge: {articles: coffee.md, embeddings: steps.npy}\n")
    table = write_annotations(tmp_path / "steps.csv", perform(12), held_out=[[6, 5, 4, 3, 2, 1, 0]] * 30)
    assert ray_paprika.load_graph(config).preconditions.to_table()["after_id"].to_pylist() == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]

    exported = ray_paprika.export_graph(config, f"corpus.annotations={table}")
    assert sorted(map(list, networkx.read_graphml(exported["preconditions_graphml"], int).edges)) == COFFEE
    with open(exported["preconditions"]) as file:
        assert ["Make coffee", "3", "Brew", "5", "'=Add sugar"] in csv.reader(file)

    write_annotations(table, [[0, 1]], names=["Boil water", "Grnd"])
    with pytest.raises(UserError, match="the nearest is 'Grind'"):
        ray_paprika.export_graph(config, f"corpus.annotations={table}")


def test_the_stage_counts_every_decoded_corpus_video_once(project, in_place, monkeypatch):
    monkeypatch.setattr(order_stage, "SEGMENTS_PER_GROUP", 100)
    seen = []
    monkeypatch.setattr(order_stage, "learn", lambda evidence: seen.append(evidence) or learn(evidence))
    pipeline = Pipeline(load_config(project))
    order, knowledge = pipeline.order.build().load(), pipeline.knowledge.load()
    labels = pipeline.labels.build()
    assert len(labels.manifest.shards) > 1
    videos = [labels.of_video(video) for video in pipeline.corpus.files.ids.to_pylist()]
    shown = [len({row["step"] for row in video} - {-1}) for video in videos]
    assert sum(one.decoded.sum() for one in seen) == sum(n * (n - 1) // 2 for n in shown) > 0
    assert pipeline.order.manifest.articles_learnt == len(seen) == 6
    for article, steps in enumerate(np.diff(knowledge.article_bounds)):
        assert order.violations(article, range(steps)) == {}
        assert len(order.violations(article, reversed(range(steps)))) >= steps // 2
