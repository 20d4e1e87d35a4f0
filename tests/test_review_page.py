"""The review page, used as a reviewer would."""

import csv
import shutil

import pytest
from chromium import chromium, download, tab, visit
from playwright.sync_api import expect
from support import colour_clip
from timeline_cases import HOSTILE, read_back, review_files, timeline

expect.set_options(timeout=60_000)
TEA = timeline("a", [0, 0, 1, 2])


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    with tab(browser) as opened:
        yield opened


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def stretches(page):
    return [block.get_attribute("title") for block in page.locator(".stretch").all()]


def statuses(page):
    return page.locator("#checklist .tag").all_inner_texts()


def point_at(page, seconds, duration=40):
    box = page.locator("#lanes").bounding_box()
    return box["x"] + box["width"] * seconds / duration, box["y"] + 20


def test_corrections_by_mouse_are_saved_for_reviewed_videos_only(page, tmp_path):
    visit(page, review_files(tmp_path, [TEA, timeline("b", [3, 4]), timeline("c", [3, 5])]))
    page.click("#save")
    assert "Nothing to save" in page.inner_text("#message")
    page.mouse.click(*point_at(page, 5))
    page.click("#split")
    page.click("#idle")
    page.mouse.move(*point_at(page, 29.9))
    page.mouse.down()
    page.mouse.move(*point_at(page, 26), steps=3)
    page.mouse.up()
    page.select_option("#step", label="1. Boil")
    page.fill("#start", "0:15.5")
    press(page, "Enter")
    assert statuses(page) == ["done", "skipped", "done"]
    page.click("#reviewed")
    page.click(".video >> nth=1")
    page.click("#idle")

    page.click("#save")
    corrected = [(0, 5, "Boil"), (5, 15.5, None), (15.5, 26, "Boil"), (26, 40, "Pour")]
    assert read_back(download(page, tmp_path, "#save-without")) == {"a": ("Tea", corrected)}
    page.click("#save")
    saved = read_back(download(page, tmp_path, "#save-with"))
    assert saved == {"a": ("Tea", corrected), "b": ("Toast", [(0, 10, None), (10, 20, "Brown")])}


def test_keys_undo_and_a_reload(page, tmp_path):
    files = review_files(tmp_path, [timeline("first", [3]), TEA])
    visit(page, files)
    press(page, "j")
    predicted = stretches(page)
    press(page, "ArrowRight", ",", ",", "[", "3", "ArrowRight", ".", "s", "i")
    edited = ["Boil (0:00 to 0:18)", "Pour (0:18 to 0:30)", "Pour (0:30 to 0:31)", "Idle (0:31 to 0:40)"]
    assert stretches(page) == edited
    press(page, *["Control+z"] * 4)
    assert stretches(page) == predicted
    press(page, *["Control+Shift+z"] * 4, "r")
    page.reload()
    assert (page.inner_text("#video-id"), stretches(page)) == ("a", edited)

    page.goto("about:blank")
    visit(page, review_files(tmp_path, [timeline("a", [3, 3, 3, 3])]))  # a later model's page
    assert stretches(page) == edited
    saved = download(page, tmp_path)
    assert read_back(saved)["a"][1] == [(0, 18, "Boil"), (18, 31, "Pour"), (31, 40, None)]

    saved.write_text("video,task,step,start,end\na,Tea,Steep,0,40\n")
    visit(page, review_files(tmp_path, [TEA], annotations=saved))
    assert stretches(page) == ["Steep (0:00 to 0:40)"]


def test_hostile_names_stay_text_and_survive_the_table(page, tmp_path):
    names = ['<img src=x onerror="window.hacked = 1">', "-2+3", " spaced ", "a.mp4", "__proto__", "%41#?'"]
    timelines = [timeline(name, range(6, 14), tmp_path / f"{name}.mp4") for name in names]
    files = review_files(tmp_path, timelines)
    visit(page, files)
    for name in names:
        assert page.text_content("#video-id") == name
        press(page, "r", "j")
    assert [text[1:] for text in page.locator("#checklist td:first-child").all_text_contents()] == HOSTILE
    assert page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 2]

    saved = download(page, tmp_path)
    steps = [(10 * n, 10 * n + 10, step) for n, step in enumerate(HOSTILE)]
    assert read_back(saved) == read_back(files["table"]) == dict.fromkeys(names, ("+<b>Odd</b>", steps))
    for path in (saved, files["table"]):
        with open(path, encoding="utf-8-sig") as file:
            assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row)


def test_the_projects_annotations_are_kept_and_a_review_starts_from_them(page, tmp_path):
    table = tmp_path / "mine.csv"
    table.write_text(
        "video;task;step;start;end;subset;who\n"
        "a.mp4;tea;boil.;0;150;train;first\na.mp4;tea;Steep;100;250;train;second\n"
        "b;Toast;Slice;10;20;test;=x\nb;Toast;Brown;-10;-10;test;\nelsewhere;Toast;;;;val;\n"
    )
    before = read_back(table, fps=10)
    visit(page, review_files(tmp_path, [TEA, timeline("b", [0, 1])], annotations=table, annotation_fps=10))
    assert stretches(page) == ["Boil (0:00 to 0:15)", "Steep (0:10 to 0:25)", "Not marked (0:25 to 0:40)"]
    assert statuses(page) == ["done", "done", "not marked"]
    press(page, "ArrowRight", "ArrowRight", "3", "r")

    saved = download(page, tmp_path)
    steps = [(0, 15, "Boil"), (10, 25, "Steep"), (25, 40, "Pour")]
    assert saved == table
    assert read_back(saved, fps=10) == before | {"a": ("Tea", steps)}
    with open(saved) as file:
        others = [(row["split"], row["who"]) for row in csv.DictReader(file)]
    assert others[:4] == [("val", ""), ("train", "first"), ("train", "second"), ("train", "")]
    assert others[4:] == [("test", "'=x"), ("test", "")]


def test_tasks_are_corrected(page, tmp_path):
    visit(page, review_files(tmp_path, [TEA, timeline("unknown", [None, None]), timeline("two", [0, 3])]))
    page.click("label:has(#task)", position={"x": 5, "y": 15})
    page.select_option("#task", label="Toast")
    press(page, "r", "j", "r")
    assert "fits no article" in page.inner_text("#notes")
    assert "Choose the video's task" in page.inner_text("#message")
    page.select_option("#task", label="Tea")
    press(page, "2", "r", "j", "r")
    saved = download(page, tmp_path)
    assert read_back(saved) == {
        "a": ("Toast", [(30, 40, "Pour")]),
        "unknown": ("Tea", [(0, 20, "Steep")]),
        "two": ("Tea", [(0, 10, "Boil"), (10, 20, None)]),
    }
    assert "Toast: Slice" in saved.read_text()


def test_the_player_follows_the_timeline_after_the_project_has_moved(page, tmp_path):
    (tmp_path / "old/my videos").mkdir(parents=True)
    clip = colour_clip(tmp_path / "old/my videos/a #1?%.mp4", [(200, 0, 0)], seconds=40)
    gone = timeline("gone", [0], tmp_path / "gone.mp4")
    files = review_files(tmp_path / "old", [timeline("a", [0, 0, 1, 2], clip), gone])
    shutil.move(tmp_path / "old", tmp_path / "new")
    visit(page, {"page": files["page"].replace("/old/", "/new/")})
    expect(page.locator("#player")).to_have_js_property("duration", 40)
    page.click("#checklist tr:nth-child(2) button")
    expect(page.locator("#player")).to_have_js_property("currentTime", 20)
    page.evaluate("document.querySelector('video').currentTime = 33")
    expect(page.locator("#now")).to_have_text("0:33.0")

    press(page, "j")
    expect(page.locator("#no-player")).to_contain_text("has moved")
    page.set_input_files("#file", tmp_path / "new/my videos" / clip.name)
    expect(page.locator("#player")).to_have_js_property("duration", 40)


def test_thousands_of_videos_are_filtered_and_few_are_drawn(page, tmp_path):
    timelines = [timeline(f"v{number}", [0, 1, 2]) for number in range(5000)]
    timelines += [timeline("skips", [0, 2]), timeline("swaps", [1, 0, 2], early={1: 0})]
    visit(page, review_files(tmp_path, timelines))
    assert page.locator(".video").count() < 30
    page.evaluate("document.getElementById('list').scrollTop = 1e9")
    expect(page.locator(".video").last).to_contain_text("1 out of order")
    page.select_option("#filter", "deviating")
    assert page.locator(".video .tag").all_inner_texts() == ["1 skipped", "1 out of order"]
    page.fill("#find", "SWAP")
    page.click(".video")
    assert page.inner_text(".why") == "belongs after: Boil"
    press(page, "1", "ArrowRight", "2")
    assert statuses(page) == ["done"] * 3


def test_any_edits_leave_the_video_covered_once(page, tmp_path):
    visit(page, review_files(tmp_path, [TEA]))
    states = page.evaluate("""() => {
      let seed = 1;
      const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
      return Array.from({ length: 300 }, () => {
        select(random(reviewOf(view.video).stretches.length));
        view.time = random(460) / 10 - 3;
        KEYS["sss[]i"[random(6)]]();
        return reviewOf(view.video).stretches.map(({ start, end }) => [start, end]);
      });
    }""")
    assert max(map(len, states)) > 5
    for spans in states:
        assert [0, *(end for _, end in spans)] == [*(start for start, _ in spans), 40]
        assert all(start < end for start, end in spans)
