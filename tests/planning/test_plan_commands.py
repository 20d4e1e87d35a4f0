"""`paprika plan`, as a user runs it."""

import json
import os
import re

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file
from support import ROOT, colour_clip, commands
from typer.testing import CliRunner

import ray_paprika
from ray_paprika.cli.main import app
from ray_paprika.planning.pictures import read_picture
from ray_paprika.planning.plans import Plan, read_plans, write_plans
from ray_paprika.planning.stages import evaluate as plan_evaluate
from ray_paprika.planning.stages.data import Material, PlansStage
from ray_paprika.planning.youcook2 import ANNOTATIONS, DISHES
from ray_paprika.runtime import session
from ray_paprika.settings.load import flatten, load_config
from ray_paprika.settings.planning import PlanSettings
from ray_paprika.store import storage
from ray_paprika.tracking.client import mlflow_library

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SWEEP = ROOT / "tune_configs/customization.yaml"
KEY = os.environ["PAPRIKA_TEST_KEY"] = "sk-test-0123456789"  # on import, so that Ray's workers inherit it
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
ARTICLES = {
    "Paint a Fence": ["Brush on red", "Brush on green", "Brush on blue", "Let it dry"],
    "Make Hot Tea": ["Boil water", "Steep the leaves"],
    "Make Iced Tea": ["Steep the leaves", "Add lemon and ice"],
}


def paprika(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


@pytest.fixture
def config(tmp_path, tiny_models):
    rows = [f"{title},{step}" for title, steps in ARTICLES.items() for step in steps]
    (tmp_path / "articles.csv").write_text("\n".join(["task,step", *rows]))
    planner = {"model": tiny_models["smolvlm"], "max_tokens": 12, "learning_rate": 1e-2}
    plan = {"score": {"encoder": ENCODER}, "planner": planner}
    settings = {"output": "out", "knowledge": {"articles": "articles.csv"}, "plan": plan}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))
    return tmp_path / "config.yaml"


@pytest.fixture
def tea_plans(tmp_path):
    plans = [
        Plan(id=row, objective="tea", keywords=[word], steps=[f"add {word}"])
        for row, word in enumerate(["water"] * 4 + ["lemon", "honey", "milk"] * 3)
    ]
    write_plans(f"{tmp_path}/training.jsonl", plans[:-2])
    write_plans(f"{tmp_path}/validation.jsonl", plans[-2:])
    return [f"plan.data.{split}={tmp_path}/{split}.jsonl" for split in ("training", "validation")]


def test_score(tmp_path):
    (tmp_path / "reference.jsonl").write_text('{"id": "a", "steps": ["boil water", "add tea"]}')
    (tmp_path / "predicted.jsonl").write_text('{"id": "a", "steps": ["add tea"]}')
    command = ["plan", "score", tmp_path / "predicted.jsonl", tmp_path / "reference.jsonl"]
    command += [f"plan.score.encoder={ENCODER}"]
    scores = paprika(*command, "--json")
    assert scores["abert"] == pytest.approx(0.9 / 6**0.5, abs=1e-5)
    assert (scores["a_sr"], scores["a_macc"], scores["a_miou"]) == (0, 0, 50)
    shown = " ".join(paprika(*command, "--show", "a").split())
    assert "boil water - -0.10 add tea add tea +1.00" in shown
    assert "no plan 'b'" in paprika(*command, "--show", "b", status=2)
    assert "needs plan.judge.model" in paprika(*command, "plan.score.matcher=judge", status=2)


def test_make_follows_the_article_that_fits(config):
    plan = paprika("plan", "make", config, "make hot tea", "--json")
    assert (plan["steps"], plan["planner"]) == (ARTICLES["Make Hot Tea"], None)
    text = paprika("plan", "make", config, "make tea", "--keywords", "lemon, ice")
    assert "'Make Iced Tea'" in text and "2. Add lemon and ice  [Make Iced Tea, step 2]" in text
    assert "Keywords not used: gin" in paprika("plan", "make", config, "make tea", "--keywords", "gin")
    assert "never mentions: mint" in paprika("plan", "make", config, "make hot mint tea")
    assert "plan train" in paprika("plan", "make", config, "make tea", "--planner", status=2)
    assert "No article fits" in paprika("plan", "make", config, "change a tyre", status=2)


def test_make_starts_from_the_picture_or_the_end_of_the_clip(config, pictures, tmp_path):
    colour_clip(tmp_path / "clip.mp4", [RED, BLUE])
    command = ["plan", "make", config, "paint my fence", "encoder.name=colour_encoder:ColourEncoder"]
    command += ["corpus.segment_seconds=2", "--picture"]
    assert paprika(*command, pictures["green"], "--json")["steps"] == ARTICLES["Paint a Fence"][1:]
    assert paprika(*command, tmp_path / "clip.mp4", "--json")["steps"] == ARTICLES["Paint a Fence"][2:]
    assert "Cannot read the picture" in paprika(*command, config, status=2)


def test_make_follows_a_recording_of_the_work_so_far(config, tmp_path):
    titles = [title for title, steps in ARTICLES.items() for _ in steps]
    embeddings = np.eye(len(titles), 16, dtype=np.float32)
    np.save(tmp_path / "steps.npy", embeddings)
    noise = np.random.default_rng(0).normal(0, 0.05, (8, 16))
    np.save(tmp_path / "so_far.npy", embeddings[[0] * 4 + [1] * 4] + noise)
    command = ["plan", "make", config, "paint my fence", f"knowledge.embeddings={tmp_path}/steps.npy"]
    plan = paprika(*command, "--so-far", tmp_path / "so_far.npy", "--json")
    assert (plan["past"], plan["steps"]) == (ARTICLES["Paint a Fence"][:1], ARTICLES["Paint a Fence"][1:])
    assert "--so-far" in paprika(*command, "--picture", tmp_path / "so_far.npy", status=2)


def test_make_cuts_off_other_methods_and_says_so(config, tmp_path):
    first = ["Boil water", "Steep the leaves", "Strain the tea", "Add milk", "Serve and enjoy"]
    second = ["Choose a jar", "Fill it with cold water", "Add the leaves", "Leave it in the sun", "Serve"]
    rows = [f"Make Tea,{step}" for step in first + second]
    (tmp_path / "articles.csv").write_text("\n".join(["task,step", *rows]))
    planner = ray_paprika.plan.Planner(config)
    assert planner("make tea")["steps"] == first
    assert [source["step"] for source in planner("make tea", keywords=["sun"])["sources"]] == [6, 7, 8, 9, 10]
    assert planner("make tea", whole=True)["steps"] == first + second
    assert "other 5 steps" in paprika("plan", "make", config, "make tea")


def test_label_through_an_endpoint(config, server, tmp_path, ray_session):
    rows = ["video,task,step,start,end,split"]
    for video in ("seen", "heard", "garbled", "absent"):
        rows += [f"{video},make tea,boil water,2,3,train", f"{video},make tea,add tea,4,5,train"]
    (tmp_path / "steps.csv").write_text("\n".join([*rows, "v,make tea,,,,validation", "t,make tea,,,,test"]))
    (tmp_path / "media").mkdir()
    colour_clip(tmp_path / "media/seen.mp4", [RED, BLUE, GREEN])
    for video, speech in [("heard", "in goes the oolong"), ("garbled", "mumble")]:
        (tmp_path / f"media/{video}.csv").write_text(f"start,end,text\n4,5,{speech}\n50,60,subscribe")

    def answer(prompt):
        if "Rating:" in prompt:
            return "who knows" if "end state" in prompt else "5" if "oolong" in prompt else "3"
        tea = "oolong" if "oolong" in prompt else "green"
        return "sorry" if "mumble" in prompt else f"1. boil water\n2. add {tea} tea\nKeywords: {tea}"

    server.answer = answer
    command = ["plan", "label", config, f"plan.subtitles={tmp_path}/media", "--json"]
    command += [
        f"benchmarks.b.annotations={tmp_path}/steps.csv",
        f"benchmarks.b.video_folder={tmp_path}/media",
    ]
    for role in ("teacher", "judge"):
        command += [f"plan.{role}.model=big", f"plan.{role}.endpoint={server.url}"]
        command += [f"plan.{role}.key_variable=PAPRIKA_TEST_KEY"]
    result = paprika(*command)

    assert (result["model_labelled"], result["unparsed"], result["without_frames_or_subtitles"]) == (2, 1, 1)
    assert result["against_generic"]["a_sr"] == 100
    assert result["ratings"]["alignment"] == {"mean": 4, "standard_error": pytest.approx(1), "unparsed": 0}
    assert result["ratings"]["effectiveness"] == {"mean": None, "standard_error": None, "unparsed": 2}
    heard, seen = read_plans(f"{result['labels']}/train.jsonl")
    assert (heard.keywords, heard.image, heard.model_labelled_by) == (["oolong"], None, "big")
    assert read_picture(seen.image).getpixel((9, 9)) == pytest.approx(BLUE, abs=10)
    assert {request["key"] for request in server.requests} == {f"Bearer {KEY}"}
    assert "subscribe" not in json.dumps(server.requests)
    run = mlflow_library().MlflowClient(result["mlflow_uri"]).get_run(result["mlflow_run"])
    assert run.data.metrics["ratings.alignment.mean"] == 4
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
    asked = len(server.requests)
    assert paprika(*command) == result and len(server.requests) == asked


def test_cut_replies_give_no_label_and_empty_ones_are_asked_again(config, server, tmp_path):
    rows = [f"{video},make tea,add tea,4,5,train" for video in ("cut", "empty")]
    rows += ["v,make tea,,,,validation", "t,make tea,,,,test"]
    (tmp_path / "steps.csv").write_text("\n".join(["video,task,step,start,end,split", *rows]))
    (tmp_path / "said").mkdir()
    for video in ("cut", "empty"):
        (tmp_path / f"said/{video}.csv").write_text(f"start,end,text\n4,5,say {video}")
    command = ["plan", "label", config, f"plan.subtitles={tmp_path}/said", "--json"]
    command += [
        f"benchmarks.b.annotations={tmp_path}/steps.csv",
        f"benchmarks.b.features={tmp_path}/said",
    ]
    command += ["plan.teacher.model=big", f"plan.teacher.endpoint={server.url}"]

    def counts():
        with session.in_place():
            result = paprika(*command)
        return [result[key] for key in ("model_labelled", "cut_replies", "empty_replies")]

    server.answer = lambda prompt: "1. add green tea\nKeywords: gre…" if "say cut" in prompt else ""
    assert counts() == [0, 1, 1]
    server.answer = lambda _: "1. add green tea\nKeywords: green"
    assert counts() == [1, 1, 0]


def test_train_then_make(config, tea_plans, in_place):
    assert "Nothing to train on" in paprika("plan", "train", config, status=2)
    result = paprika("plan", "train", config, *tea_plans, "plan.planner.epochs=40", "--json")
    scores = {name: row["abert"] for name, row in result["scores"].items()}
    assert scores["trained"] >= scores["no_model"] > scores["generic"]
    again = paprika("plan", "train", config, *tea_plans, "plan.planner.epochs=40")
    assert f"abert {scores['trained']:.3g}" in " ".join(again.split()) and "Training" not in again
    plan = paprika("plan", "make", config, "tea", "--keywords", "honey", "--planner", "--json")
    assert (plan["planner"], plan["steps"]) == (result["planner"], ["add honey"])
    command, named = ["plan", "make", config, "make tea", "--json"], f"plan.trained={result['planner']}"
    assert paprika(*command, named)["planner"] == result["planner"]
    assert paprika(*command)["planner"] is paprika(*command, named, "--no-planner")["planner"] is None


def test_writing_plans_resumes(config, tea_plans, monkeypatch):
    monkeypatch.setattr(plan_evaluate, "TASK_PLANS", 1)
    requests = [Plan(id=name, objective="make tea", steps=["boil"]) for name in "ab"]
    settings = load_config(config, tea_plans)
    stage = plan_evaluate.DraftsStage(settings, PlansStage(settings, Material(settings, []), requests), None)
    storage.write_json(stage / "parts/0-1.json", {"a": [["written before"]]})
    storage.write_json(stage / "parts/1-3.json", {"b": [["of another size"]]})
    with session.in_place():
        drafts = stage.build().drafts
    assert drafts["a"] == [["written before"]] and len(drafts["b"]) == 8


@pytest.mark.slow
def test_two_workers_train_the_same_planner_as_one(config, tea_plans, ray_session, tmp_path):
    def weights(workers):
        options = [f"plan.planner.workers={workers}", f"output={tmp_path}/{workers}", "plan.planner.epochs=2"]
        folder = paprika("plan", "train", config, *tea_plans, *options, "--json")["planner"]
        return load_file(f"{folder}/adapter_model.safetensors")

    torch.testing.assert_close(weights(2), weights(1), atol=1e-3, rtol=0)


@pytest.mark.slow
def test_the_shipped_sweep(config, tea_plans, ray_session):
    trials = paprika("sweep", config, SWEEP, *tea_plans, "--json")["trials"]
    assert sorted(trial["settings"]["plan.planner.customization"] for trial in trials) == [
        0,
        1e-3,
        5e-3,
        1e-2,
    ]
    assert {trial["status"] for trial in trials} == {"finished"}


@pytest.mark.slow
def test_the_commands_of_the_manual(config, pictures, server, ray_session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tune_configs").symlink_to(SWEEP.parent)
    (tmp_path / "articles.csv").write_text("task,step\nMake French Toast,Soak\nMake French Toast,Fry")
    read_picture(pictures["blue"]).save("now.jpg")
    for name in ("predicted", "reference"):
        write_plans(f"{tmp_path}/{name}.jsonl", [Plan(id="VIDEO_ID", steps=["soak", "fry"])])
    colour_clip(tmp_path / "toast.mp4", [RED])
    (tmp_path / "steps.csv").write_text("video,task,step,start,end,split\ntoast,toast,fry,0,1,train")
    added = "benchmarks: {b: {annotations: steps.csv, video_folder: .}}"
    config.write_text(f"{config.read_text()}{added}\nencoder: {{name: 'colour_encoder:ColourEncoder'}}")
    server.answer = lambda _: "1. fry in butter\nKeywords: butter"
    (tmp_path / "youcook2").mkdir()
    (tmp_path / "youcook2" / DISHES).write_text("1,tea")
    videos = {
        word: {"subset": "training", "recipe_type": "1", "annotations": [{"sentence": f"add {word}"}]}
        for word in ("water", "lemon", "honey", "milk")
    }
    (tmp_path / "youcook2" / ANNOTATIONS).write_text(json.dumps({"database": videos}))
    for words in commands(ROOT / "docs/planning.md"):
        assert paprika(*(word.replace("http://127.0.0.1:8000/v1", server.url) for word in words), "--json")


def test_every_setting_is_in_the_manual():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/planning.md").read_text()))
    assert set(flatten(PlanSettings(teacher={"model": "m"}).model_dump(exclude={"judge"}))) <= documented
