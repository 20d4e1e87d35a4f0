import base64
import io
import logging
import traceback

import pytest
from PIL import Image

from ray_paprika.errors import UserError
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


@pytest.mark.parametrize("status", [400, 401])
def test_a_failure_keeps_earlier_replies_and_shows_no_key(chat, server, tmp_path, caplog, status):
    caplog.set_level(logging.DEBUG)
    server.answer = lambda text: status if text == "b" else "fine"
    with pytest.raises(UserError, match=r"\$TEST_KEY") as raised:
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
    replies = CachedChat(settings, str(tmp_path))(prompts)
    again = CachedChat(settings, str(tmp_path))
    assert all(replies) and again(prompts) == replies and "local_model" not in vars(again)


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
