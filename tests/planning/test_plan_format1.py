"""The planner and the replies that version 0.1.0 stored."""

import shutil

from support import ROOT

import ray_paprika
from ray_paprika.planning.prompts import Prompt
from ray_paprika.planning.stages.scores import open_chat
from ray_paprika.settings.load import load_config
from ray_paprika.settings.planning import ChatSettings


def test_the_latest_planner_writes_what_it_wrote_then(tmp_path, tiny_models, monkeypatch):
    shutil.copytree(ROOT / "tests/format1", tmp_path, dirs_exist_ok=True)
    (tmp_path / "tiny-model").symlink_to(tiny_models["smolvlm"])
    monkeypatch.chdir(tmp_path)
    plan = ray_paprika.plan.make(
        "config.yaml", "tea", "plan.planner.max_tokens=12", keywords=["honey"], use_planner=True
    )
    assert (plan["generic"], plan["steps"]) == (["add water"], ["add honey"])


def test_a_cached_reply_is_found():
    chat = open_chat(load_config(ROOT / "tests/format1/config.yaml"), ChatSettings(model="teacher"), "cpu")
    chat.ask_local_model = None
    assert chat([Prompt("How is tea made?")]) == ["1. boil water"]
