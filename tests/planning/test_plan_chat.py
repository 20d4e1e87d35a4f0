import base64
import io
import json
import logging
import traceback

import pytest
from PIL import Image

from ray_paprika.errors import UserError
from ray_paprika.planning import endpoint
from ray_paprika.planning.chat import CachedChat
from ray_paprika.planning.judge import read_rating
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import Prompt
from ray_paprika.planning.teacher import REWRITING, read_label
from ray_paprika.settings.planning import ChatSettings

KEY = "sk-test-0123456789"
RED, BLUE = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))


@pytest.fixture
def chat(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)

    def chat(prompts, model="big", **options):
        settings = ChatSettings(model=model, endpoint=server.url, key_variable="TEST_KEY", **options)
        return CachedChat(settings, str(tmp_path / "replies"))(prompts)

    return chat


def test_an_endpoint_gets_the_text_the_picture_and_the_key(chat, server):
    assert chat([Prompt("what now", [RED])]) == ["WHAT NOW"]
    (request,) = server.requests
    assert (request["path"], request["model"], request["key"]) == (
        "/v1/chat/completions",
        "big",
        f"Bearer {KEY}",
    )
    url = request["messages"][0]["content"][0]["image_url"]["url"]
    assert Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).getpixel((0, 0))[0] > 240


def test_a_text_only_model_is_sent_no_picture(chat, server):
    chat([Prompt("a", [RED])], pictures=False)
    assert server.requests[0]["messages"][0]["content"] == "a"


def test_a_reply_is_asked_for_once(chat, server):
    assert chat([Prompt("a"), Prompt("b"), Prompt("a")]) == ["A", "B", "A"]
    assert chat([Prompt("b"), Prompt("a")]) == ["B", "A"]
    assert len(server.requests) == 2
    chat([Prompt("a", [RED]), Prompt("a", [BLUE])])
    chat([Prompt("a")], model="other")
    assert len(server.requests) == 5


def test_a_reasoning_model_is_asked_in_the_way_it_accepts(chat, server):
    def refuse(request):
        if "max_tokens" in request:
            message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'."
            return 400, {"message": message}
        if "temperature" in request:
            return 400, {"message": "Unsupported value: 'temperature' does not support 0 with this model."}
        return None

    server.refuse = refuse
    assert chat([Prompt(text) for text in "abc"], concurrency=1) == ["A", "B", "C"]
    assert len(server.requests) == 2 + 3
    assert server.requests[-1]["max_completion_tokens"] == 256 + endpoint.THINKING_TOKENS


def test_other_models_are_asked_for_a_greedy_reply(chat, server):
    chat([Prompt("a")], max_tokens=9)
    assert (server.requests[0]["temperature"], server.requests[0]["max_tokens"]) == (0, 9)


def test_an_empty_reply_is_asked_for_again(chat, server):
    server.answer = lambda _: " "
    assert chat([Prompt("a")]) == [""]
    replies = iter(["", "at last"])
    server.answer = lambda _: next(replies)
    assert chat([Prompt("a")]) == ["at last"]


@pytest.mark.parametrize("stored", ["", "perhaps cut " * 100])
def test_a_doubtful_reply_of_format_1_is_asked_for_again(chat, tmp_path, stored):
    chat([Prompt("a")])
    (cached,) = (tmp_path / "replies").iterdir()
    cached.write_text(json.dumps({"prompt": "a", "reply": stored}))
    assert chat([Prompt("a")]) == ["A"]


def test_a_cut_reply_is_not_used_and_not_paid_for_twice(chat, server):
    server.answer = lambda _: "1. boil water\nKeywords: gree…"
    assert chat([Prompt("a")]) == chat([Prompt("a")]) == [""]
    assert len(server.requests) == 1
    server.answer = str.upper
    assert chat([Prompt("a")], max_tokens=999) == ["A"]


def test_a_rate_limit_is_waited_out(chat, server, monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_PAUSE_SECONDS", 0.001)
    server.answer = lambda _: 429 if len(server.requests) < 10 else "fine"
    assert chat([Prompt("a")]) == ["fine"]


@pytest.mark.parametrize(
    ("error", "patience", "cure"), [({}, 0, "concurrency"), ({"code": "insufficient_quota"}, 300, "quota is")]
)
def test_a_lasting_limit_is_not_blamed_on_the_key(chat, server, error, patience, cure):
    server.answer = lambda _: (429, {"message": "slow down", **error})
    with pytest.raises(UserError, match=cure) as raised:
        chat([Prompt("a")], patience_seconds=patience)
    assert "TEST_KEY" not in str(raised.value)


@pytest.mark.parametrize(("status", "cure"), [(400, "model's name"), (401, r"\$TEST_KEY")])
def test_a_failure_keeps_earlier_replies_and_shows_no_key(chat, server, tmp_path, caplog, status, cure):
    caplog.set_level(logging.DEBUG)
    server.answer = lambda text: status if text == "b" else "fine"
    with pytest.raises(UserError, match=cure) as raised:
        chat([Prompt("a"), Prompt("b")])
    (cached,) = (tmp_path / "replies").iterdir()
    assert KEY not in "".join(traceback.format_exception(raised.value)) + caplog.text + cached.read_text()


@pytest.mark.parametrize(
    "fields",
    [{"endpoint": "http://me:pw@127.0.0.1"}, {"endpoint": "http://127.0.0.1?key=1"}, {"key_variable": KEY}],
)
def test_settings_refuse_a_key(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        ChatSettings(model="big", **fields)


def test_a_local_model_is_not_loaded_for_cached_replies(tiny_models, tmp_path):
    settings = ChatSettings(model=tiny_models["smolvlm"], max_tokens=6)
    prompts = [Prompt("tea", [RED]), Prompt("tea")]
    first = CachedChat(settings, str(tmp_path))
    replies = first(prompts)
    assert first.unusable["cut"] == 2  # a random model does not stop
    again = CachedChat(settings, str(tmp_path))
    assert again(prompts) == replies and "local_model" not in vars(again)


@pytest.mark.parametrize(
    "reply", ["4", " 4.", "4/5", "**Rating:** 4\nIt is fine.", "4 - good", "My rating is 4 out of 5."]
)
def test_ratings_that_are_read(reply):
    assert read_rating(reply) == 4


@pytest.mark.parametrize(
    "reply", ["", "0", "7", "45", "4.5", "1. boil water", "1-5", "4/10", "Step 2 is wrong."]
)
def test_replies_that_are_no_rating(reply):
    assert read_rating(reply) is None


def test_reading_a_pseudo_label():
    generic = Plan(id="v", objective="tea", steps=["add milk"], generic=["add milk"])
    label = read_label("Sure!\n1. add oat milk\n2) stir\n- **Keywords:** oat milk, spoon.", generic, "big")
    assert (label.steps, label.keywords) == (["add oat milk", "stir"], ["oat milk", "spoon"])
    assert (label.generic, label.model_labelled_by) == (["add milk"], "big")
    for reply in ["", "1. add oat milk", "Keywords: milk", REWRITING]:
        assert read_label(reply, generic, "big") is None
