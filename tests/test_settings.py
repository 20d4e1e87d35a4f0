import re

import pytest
from support import ROOT

from ray_paprika.errors import UserError
from ray_paprika.labels.objectives import weighted_columns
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
        ("pretrain.objectives=[vmn]", "not an objective"),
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
        load_config(None, ["corpus.tasks=t"], sweep.settings, p.fixed, p.varied) for p in sweep.points()
    ]
    assert len({config.model_dump_json() for config in configs}) == len(configs) > 1
    assert all(weighted_columns(config) for config in configs)


def test_random_search_is_seeded():
    sweep = Sweep(random={"a": {"loguniform": [1e-4, 1e-2]}}, grid={"b": [1, 2]}, samples=5)
    assert sweep.points() == sweep.points()
    assert len(sweep.points()) == 10
    assert all(1e-4 <= point.varied["a"] <= 1e-2 for point in sweep.points())


def test_every_setting_is_in_the_manual():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/settings.md").read_text()))
    keys = {*flatten(Config().model_dump(exclude={"plan"})), *Benchmark.model_fields}
    assert keys - documented == set()
