"""Subtitle files as downloaders, speech recognizers and editors write them."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import label_rows, shared

import ray_paprika
from ray_paprika.errors import UserError
from ray_paprika.readers import subtitles
from ray_paprika.readers.captions import read_captions
from ray_paprika.readers.subtitle_files import match_files
from ray_paprika.readers.subtitle_times import Extent, require_same_clock
from ray_paprika.settings.schema import Corpus

CUES = [(1, 4, "boil it"), (9, 31.5, "pour")]
SRT = "1\n00:00:01,000 --> 00:00:04,000\nboil\nit\n\n2\n00:00:09,000 --> 00:00:31,500\npour"
VTT = "WEBVTT\n\n00:01.000 --> 00:04.000\n<i>boil it</i>\n\n00:09.000 --> 00:31.500\npour\n"
FILES = {
    "howto100m.csv": "start,end,text\n1,4,boil it\n9,31.5,pour\n",
    "unit.csv": "Start (min);End (min);Text\n0:01;0:04;boil it\n0,15;0,525;pour\n",
    "whisper.tsv": "start\tend\ttext\n1000\t4000\tboil it\n4000\t9000\t\n9000\t31500\tpour\n",
    "whisper-cpp.csv": 'start,end,text\n1000,4000," boil it"\n9000,31500," pour"\n',
    "windows.srt": "\ufeff" + SRT.replace("\n", " \r\n"),
    "placed.srt": SRT.replace("pour", r"{\an8}<font color=red>pour</font>"),
    "plain.vtt": VTT,
    "opens-with-a-space.vtt": VTT.replace("pour", " \npour"),
    "opens-with-nothing.vtt": VTT.replace("pour", "\npour"),
    "empty-cue.vtt": VTT.replace("00:09", "00:05.000 --> 00:06.000\n\nan-id\n00:09"),
    "really-srt.vtt": SRT,
    "really-vtt.srt": VTT,
    "studio.sbv": "0:00:01.000,0:00:04.000\nboil it\n\n0:00:09.000,0:00:31.500\npour\n",
    "howto100m.json": {"start": [1, 5, 9], "end": [4, 6, 31.5], "text": ["boil it", float("nan"), "pour"]},
    "whisper.json": {
        "text": "...",
        "segments": [{"start": s, "end": e, "text": f" {t}"} for s, e, t in CUES],
    },
    "transformers.json": {"text": "...", "chunks": [{"timestamp": [s, e], "text": t} for s, e, t in CUES]},
    "whisper-cpp.json": {
        "transcription": [{"offsets": {"from": 1000 * s, "to": 1000 * e}, "text": t} for s, e, t in CUES]
    },
    "transcript-api.json": [{"start": s, "duration": e - s, "text": t} for s, e, t in CUES],
    "youtube.json3": {
        "events": [
            {"tStartMs": 0, "dDurationMs": 40_000},
            {"tStartMs": 1000, "dDurationMs": 3000, "segs": [{"utf8": "boil"}, {"utf8": " it"}]},
            {"tStartMs": 4000, "segs": [{"utf8": "\n"}]},
            {"tStartMs": 9000, "dDurationMs": 22_500, "segs": [{"utf8": "pour"}]},
        ]
    },
}


def read(folder, name, content):
    (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return subtitles.read_cues(str(folder / name))


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_cues(tmp_path, name):
    assert read(tmp_path, name, FILES[name]) == CUES


def test_cues_are_matched_to_segments_by_time_whatever_their_length():
    cues = [subtitles.Cue(*cue) for cue in CUES]
    assert subtitles.spoken_during(cues, np.array([[0, 10]])) == ["boil it pour"]
    assert subtitles.spoken_during(cues, np.array([[0, 5], [5, 40], [40, 50]])) == ["boil it", "pour", ""]


def test_whole_seconds_are_not_taken_for_milliseconds(tmp_path):
    assert read(tmp_path, "a.tsv", "start\tend\ttext\n3000\t3120\tmix\n") == [(3000, 3120, "mix")]
    assert read(tmp_path, "b.csv", f"start,end,text\n0,600,{'mix ' * 100}\n")[0].end == 600
    assert read(tmp_path, "c.csv", "start (s),end (s),text\n0,600,mix\n")[0].end == 600


def test_quotation_marks_in_whispers_table_swallow_nothing(tmp_path):
    cues = read(tmp_path, "a.tsv", 'start\tend\ttext\n0\t2000\t"Boil it\n2000\t4000\tand pour"\n')
    assert cues == [(0, 2, '"Boil it'), (2, 4, 'and pour"')]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.vtt", VTT.replace("09.000", "09,000"), "only 1 of its 2 cues"),
        ("a.srt", SRT.replace("09,000 -->", "09,000 ->"), "only 1 of its 2 cues"),
        ("a.srt", "<html>Not found</html>", "is not SRT"),
        ("a.json", {"text": "no times"}, "transcript with times"),
        ("a.json", [{"start": float("nan"), "end": 1, "text": "a"}], "'nan' is not a time"),
        ("a.csv", "start (s),end (ms),text\n1,2000,a", "different units"),
    ],
)
def test_no_cue_is_silently_lost(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def rolling(phrases, kind, flashes):
    """Two lines on screen: the last phrase above, and the new one below. Each phrase has five seconds."""
    shown = []
    for number, phrase in enumerate(phrases):
        start = 5 * number
        shown.append((start, start + 4.99, f"{phrases[number - 1] if number else ' '}\n{phrase}"))
        if flashes:
            shown.append((start + 4.99, start + 5, f"{phrase}\n "))
    blocks = [
        f"{n}\n00:00:{s:06.3f} --> 00:00:{e:06.3f}\n{text}\n" for n, (s, e, text) in enumerate(shown, 1)
    ]
    return "\n".join(["WEBVTT\n", *blocks]) if kind == "vtt" else "\n".join(blocks).replace(".", ",")


PHRASES = st.lists(st.sampled_from(["stir", "it", "again"]), min_size=1, max_size=3).map(" ".join)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(PHRASES, min_size=1, max_size=8), st.sampled_from(["vtt", "srt"]), st.booleans())
def test_rolling_captions_give_each_phrase_once_at_its_time(phrases, kind, flashes):
    if not flashes:  # without them, a phrase that is said twice looks like one that stays on screen
        phrases = [f"{phrase} {number}" for number, phrase in enumerate(phrases)]
    found = read_captions(f"a.{kind}", rolling(phrases, kind, flashes))
    assert [(start, text) for start, _, text in found if text] == [(5 * n, p) for n, p in enumerate(phrases)]


def test_a_line_that_lingers_ends_soon_after_its_last_word(tmp_path):
    text = "WEBVTT\n\n00:01.000 --> 00:50.000\n \nboil<00:00:02.000><c> it</c>\n"
    assert read(tmp_path, "a.vtt", text) == [(1, 4, "boil it")]


def test_a_phrase_that_is_said_twice_stays_twice(tmp_path):
    said = ["Stir.", "Stir.", "Stir."]
    text = "".join(f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{t}\n\n" for n, t in enumerate(said))
    assert [cue.text for cue in read(tmp_path, "a.srt", text)] == said


def test_real_subtitles():
    assert all(len(subtitles.read_cues(str(path))) > 5 for path in shared("subtitles").iterdir())


def test_files_that_were_once_misread():
    def cues(name):
        return subtitles.read_cues(str(shared("../cases/subtitles") / name))

    assert cues("rolling.en.vtt") == [(1, 4, "rinse the rice"), (11, 14.99, "boil the water")]
    assert cues("whisper.json") == cues("whisper.tsv")[:1] == [(0, 8, "rinse the rice")]


@pytest.mark.parametrize(
    ("name", "language"),
    [
        ("crêpe 1.5.srt", None),
        ("cre\u0302pe 1.5.EN.SRT", None),
        ("crêpe 1.5.mp4.en-US.vtt", None),
        ("crêpe 1.5.eng.sdh.srt", None),
        ("crêpe 1.5.English.srt", None),
        ("crêpe 1.5.en-j3PyPqV-e1s.vtt", None),
        ("crêpe 1.5.zh-Hans.vtt", "zh"),
        ("crêpe 1.5.pt_BR.srt", "pt"),
        ("crêpe 1.5.es-419.json3", "es"),
        ("crêpe 1.5.fil.vtt", "fil"),
        ("crêpe 1.5_ger.srt", "de"),
        ("crêpe 1.5/fr.vtt", "fr"),
        ("nl/crêpe 1.5.vtt", "nl"),
    ],
)
def test_any_language_suffix_names_its_video(name, language):
    found = match_files([name], {"crêpe 1.5", "crêpe 1"}, "en")
    assert (found.files, found.other_language.get("crêpe 1.5")) == ({"crêpe 1.5": name}, language)


@pytest.mark.parametrize("language", ["de", "German"])
def test_the_best_of_several_files_is_read(language):
    best_first = ["v.de.vtt", "v.de.tsv", "v.srt", "v.fr-orig.vtt", "v.en.vtt", "v.de.forced.vtt"]
    for place, best in enumerate(best_first):
        assert match_files(sorted(best_first[place:]), {"v"}, language).files == {"v": best}


def test_files_that_are_not_used_are_named():
    strays = ["v.2.srt", "v.part2.en.srt", "v.intro.vtt", "v_top.srt", "w.en.vtt", "v.info.json"]
    found = match_files([*strays, "v.mp4", "v.ass", "u.srt", "u.txt"], {"v", "u"}, "en")
    assert (found.files, found.unmatched, found.unread) == ({"u": "u.srt"}, strays, ["v.ass"])


def compare(factor=1.0, offset=0, videos=20, changed=20, **corpus):
    """Speech from 2 s to 290 s of videos of 300 s, of which some have their times changed."""
    right = [subtitles.Cue(start, start + 8, "stir") for start in range(2, 290, 10)]
    wrong = [
        subtitles.Cue(factor * start + offset, factor * end + offset, text) for start, end, text in right
    ]
    extents = {f"v{n}": Extent.of(wrong if n < changed else right) for n in range(videos)}
    extents["silent"] = Extent.of([])
    require_same_clock(extents, dict.fromkeys(extents, 300), Corpus(subtitles="/subs", **corpus))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"factor": 1000}, "milliseconds"),
        ({"factor": 25}, "frame numbers.*25 fps"),
        ({"factor": 60}, "Excel"),
        ({"factor": 1 / 60}, "minutes"),
        ({"factor": 1 / 9.6}, "row_seconds"),
        ({"factor": 1.7}, "segment_seconds"),
        ({"offset": 3600}, "01:00:00"),
    ],
)
def test_subtitles_on_another_clock_stop_the_run(change, cause):
    with pytest.raises(UserError, match=cause):
        compare(**change)
    compare(**change, trust_times=True)


def test_ordinary_differences_stop_nothing(capsys):
    compare(offset=25)
    assert not capsys.readouterr().err
    compare(factor=3, changed=1)
    assert "past the end of these videos:\n  v0" in capsys.readouterr().err
    compare(factor=0.1, videos=1)
    assert "only the start" in capsys.readouterr().err


STEPS = ["Rinse the rice", "Boil the water", "Stir the pot"]


@pytest.fixture
def project(tmp_path):
    """Three videos of three segments, with no subtitles yet."""
    for name in ("features", "subs"):
        (tmp_path / name).mkdir()
    (tmp_path / "rice.md").write_text("".join(f"1. {step}\n" for step in STEPS))
    np.save(tmp_path / "steps.npy", np.eye(3))
    for number in range(3):
        np.save(tmp_path / f"features/v{number}.npy", np.eye(3) + number / 10)
    (tmp_path / "config.yaml").write_text(
        "output: out\nknowledge: {articles: rice.md, embeddings: steps.npy}\n"
        "knowledge.text_model: sentence-transformers/all-MiniLM-L6-v2\n"
        "corpus: {features: features, subtitles: subs, segment_seconds: 5}\npretrain.objectives: [ds]"
    )
    return tmp_path


@pytest.mark.slow
def test_labels_follow_what_is_said(project, ray_session, capsys):
    (project / "subs/v0.en.vtt").write_text(rolling(STEPS, "vtt", flashes=True))
    (project / "subs/v0.de.vtt").write_text(rolling(STEPS[::-1], "vtt", flashes=True))
    rows = "".join(f"{5000 * n}\t{5000 * n + 4000}\t{step}\n" for n, step in enumerate(STEPS))
    (project / "subs/v1.mp4.tsv").write_text("start\tend\ttext\n" + rows)
    (project / "subs/v2.srt").write_text(SRT)
    (project / "subs/v9.srt").write_text(SRT)

    def nearest_steps(*changes):
        result = ray_paprika.label(project / "config.yaml", "corpus.videos=v0,v1", *changes)
        return [row["ds"][0] for row in label_rows(result)]

    assert nearest_steps() == [0, 1, 2, 0, 1, 2]
    said = capsys.readouterr().err
    assert "v9.srt" in said
    assert "v2.srt" not in said
    assert nearest_steps("corpus.subtitle_language=de") == [2, 1, 0, 0, 1, 2]


@pytest.mark.parametrize("command", ["check", "label"])
@pytest.mark.parametrize("one_file", [False, True])
def test_commands_stop_at_subtitles_in_frames(project, ray_session, command, one_file):
    cues = {"start": [0, 125, 250], "end": [100, 225, 350], "text": STEPS}
    (project / "subs/v0.json").write_text(json.dumps(cues))
    (project / "all.json").write_text(json.dumps({"v0": cues}))
    path = project / ("all.json" if one_file else "subs")
    with pytest.raises(UserError, match="frame numbers"):
        getattr(ray_paprika, command)(project / "config.yaml", f"corpus.subtitles={path}")
