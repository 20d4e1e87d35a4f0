import re

import pytest
from support import ROOT

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.labels.objectives import weighted_columns
from ray_paprika.runtime.search import independent_draws, points_around
from ray_paprika.settings.load import flatten, load_config
from ray_paprika.settings.schema import Benchmark, Config
from ray_paprika.settings.sweep import Sweep, load_sweep


def test_paths_follow_the_file_and_overrides_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/c.yaml").write_text("corpus: {features: feats, tasks: 's3://b/t.csv'}\noutput: out")
    monkeypatch.chdir(tmp_path)
    config = load_config("sub/c.yaml", ["output=mine"])
    assert config.corpus.features == str(tmp_path / "sub/feats")
    assert (config.output, config.corpus.tasks) == (str(tmp_path / "mine"), "s3://b/t.csv")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("labels.hop=2", "Did you mean labels.hops"),
        ("lables.hops=2", "Did you mean labels.hops"),
        ("hops=2", "Did you mean labels.hops"),
        ("benchmarks.mine.anotations=x", "Did you mean benchmarks.mine.annotations"),
        ("labels.hops=0", "labels.hops"),
        ("pretrain.learning_rate=nan", "finite"),
        ("labels.hops", "key=value"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(UserError, match=message):
        load_config(None, [override])


def test_a_section_given_twice_is_not_silently_dropped(tmp_path):
    (tmp_path / "c.yaml").write_text("labels: {hops: 2}\nlabels: {nodes: 2}")
    with pytest.raises(UserError, match="twice"):
        load_config(tmp_path / "c.yaml")


def loaded(folder, text, *overrides):
    (folder / "c.yaml").write_text(text)
    return load_config(folder / "c.yaml", overrides)


@pytest.mark.parametrize(
    "text",
    [
        "labels.hops: 2\nlabels.nodes: 4",
        "labels: {hops: 2}\nlabels.nodes: 4",
        "labels.hops: 2\nlabels.nodes: 4\nlabels:\n",
        "labels: {hops: 2, nodes: 4}\ncorpus:\nbenchmarks:\npretrain:\n  # epochs: 3\n  weights:",
        "labels: {hops: &two 2, <<: [{nodes: 4}, {nodes: *two, hops: 1}]}",
    ],
)
def test_ordinary_ways_to_write_settings(tmp_path, text):
    assert loaded(tmp_path, text) == loaded(tmp_path, "labels: {hops: 2, nodes: 4}")


@pytest.mark.parametrize("empty", ["", "{}"])
def test_an_empty_section_keeps_the_preset(tmp_path, empty):
    assert loaded(tmp_path, f"preset: paper\npretrain: {empty}") == loaded(tmp_path, "preset: paper")


def test_merged_sections_are_copies_that_keep_their_folder(tmp_path):
    text = "benchmarks:\n  a: &a {annotations: a.csv, split_seed: 5}\n  b: {<<: *a, split_seed: 1}\n  c: *a"
    benchmarks = loaded(
        tmp_path, text + "\nbenchmarks.c.test_share: 0.3", "benchmarks.a.split_seed=7"
    ).benchmarks
    assert [benchmark.split_seed for benchmark in benchmarks.values()] == [7, 1, 5]
    assert [benchmark.test_share for benchmark in benchmarks.values()] == [0.2, 0.2, 0.3]
    assert benchmarks["b"].annotations == str(tmp_path / "a.csv")


def test_a_sweep_may_have_empty_sections(tmp_path):
    (tmp_path / "s.yaml").write_text("settings:\ngrid:\nvariants:\n  plain:\n  far: {labels.hops: 2}")
    sweep = load_sweep(str(tmp_path / "s.yaml"))
    assert changes_of(sweep) == [{}, {"labels.hops": "2"}]


def changes_of(sweep):
    draws = independent_draws(sweep, sweep.draws)
    return [sweep.changes(point) for drawn in draws for point in points_around(sweep, drawn)]


def test_an_unknown_objective_is_named():
    with pytest.raises(UserError, match="no objective 'vmn'"):
        weighted_columns(load_config(None, ["pretrain.objectives=[vmn]"]))


def doubling(line, first):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {line.replace('N', str(n))}\n" for n in range(18)
    )


REFUSED = {
    "list bomb": (doubling("[*aN, *aN, *aN]", "x"), "aliases"),
    "merge bomb": (doubling("{<<: [*aN, *aN, *aN, *aN, *aN, *aN]}", "{x: 1}"), "aliases"),
    "long text, often": (f"a: &a {'x' * 10_000}\nb: [{'*a,' * 1000}]", "aliases"),
    "alias in itself": ("corpus: &a {videos: *a}", "its own anchor"),
    "merge of itself": ("corpus: &a {<<: *a}", "its own anchor"),
    "brackets": ("corpus: " + "[" * 600, "nests deeper"),
    "dots": ("a." * 400 + "a: 1", "nests deeper"),
    "merge of text": ("corpus: {<<: other}", "line 1: << takes"),
    "template left in": ("output: {{ folder }}", "line 1: a key must be a name"),
    "tab": ("labels:\n\thops: 2", "Use plain spaces"),
    "dotted and nested": ("labels.hops: 2\nlabels: {hops: 3}", "'hops' twice"),
    "dotted typo": ("labels.hop: 2", "Did you mean labels.hops"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_files_that_cannot_be_settings_are_refused(tmp_path, name):
    text, message = REFUSED[name]
    with pytest.raises(UserError, match=message):
        loaded(tmp_path, text)


def test_a_long_list_is_no_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SETTINGS_ALIASED_CHARACTERS", 0)
    assert len(loaded(tmp_path, f"corpus:\n  videos: [{'a,' * 500}]").corpus.videos) == 500


def test_ids_stay_as_typed():
    config = load_config(None, ["corpus.videos=[007, 1e5, -abc, NA, no, 1_20]"])
    assert config.corpus.videos == ["007", "1e5", "-abc", "NA", "no", "1_20"]


def test_explicit_settings_beat_the_preset():
    config = load_config(None, ["preset=paper", "pretrain.learning_rate=1e-2"])
    assert (config.pretrain.heads, config.pretrain.learning_rate) == ("paper", 0.01)
    assert config.graph.matches_per_segment is None


def test_objective_names_expand_to_columns():
    changes = [
        "corpus.tasks=t",
        "labels.hops=2",
        "pretrain.objectives=vtm,nrl_2",
        "pretrain.weights.vtm_corpus=2",
    ]
    expected = {"vtm_wikihow": 1, "vtm_corpus": 2, "nrl_in_2": 1, "nrl_out_2": 1}
    assert weighted_columns(load_config(None, changes)) == expected
    assert "vtm_corpus" not in weighted_columns(load_config())
    with pytest.raises(UserError, match=r"labels\.hops"):
        weighted_columns(load_config(None, ["pretrain.objectives=nrl_out_2"]))


@pytest.mark.parametrize("path", sorted((ROOT / "tune_configs").glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_sweeps_are_valid(path):
    sweep = load_sweep(str(path))
    configs = [
        load_config(None, ["corpus.tasks=t"], sweep.settings, changes) for changes in changes_of(sweep)
    ]
    assert len({config.model_dump_json() for config in configs}) == len(configs) > 1
    assert all(weighted_columns(config) for config in configs)


def test_random_search_is_seeded():
    sweep = Sweep(random={"a": {"loguniform": [1e-4, 1e-2]}}, grid={"b": [1, 2]}, samples=5)
    assert changes_of(sweep) == changes_of(sweep)
    assert len(changes_of(sweep)) == 10
    assert all(1e-4 <= changes["a"] <= 1e-2 for changes in changes_of(sweep))


def test_every_setting_is_in_the_manual():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/settings.md").read_text()))
    keys = {*flatten(Config().model_dump(exclude={"plan"})), *Benchmark.model_fields}
    assert keys - documented == set()
