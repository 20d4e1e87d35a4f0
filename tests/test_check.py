"""`check` and a run understand a project alike, and stop at the same faults."""

import re
import shutil

import h5py
import numpy as np
import pytest
from support import colour_clip, shared

import ray_paprika
from ray_paprika.cli.check_report import show_check
from ray_paprika.errors import UserError
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.settings.load import load_config

pytestmark = pytest.mark.usefixtures("ray_session")

STEPS = ["Warm the pot", "Add the leaves", "Pour the water", "Strain the tea"]
SPLITS = ["train"] * 4 + ["validation", "test"]
BENCHMARK = "benchmarks.mine.annotations={}/notes.csv"


def write_notes(path, written=lambda seconds: seconds, splits=SPLITS, prefix="v"):
    rows = [
        f"{prefix}{video},Tea,{step},{written(48 * n)},{written(48 * (n + 1))},{split}"
        for video, split in enumerate(splits)
        for n, step in enumerate(STEPS)
    ]
    path.write_text("\n".join(["video,task,step,start,end,split", *rows]))


@pytest.fixture
def project(tmp_path):
    """Six videos of 192 s, each showing four steps in turn."""
    random = np.random.default_rng(0)
    steps = random.standard_normal((4, 32))
    np.save(tmp_path / "steps.npy", steps)
    (tmp_path / "tea.md").write_text("# Tea\n\n" + "".join(f"1. {step}\n" for step in STEPS))
    (tmp_path / "features").mkdir()
    for video in range(6):
        np.save(tmp_path / f"features/v{video}.npy", steps.repeat(5, 0) + random.normal(0, 0.3, (20, 32)))
    write_notes(tmp_path / "notes.csv")
    settings = "knowledge: {articles: tea.md, embeddings: steps.npy}\ncorpus: {features: features}"
    (tmp_path / "config.yaml").write_text(f"output: out\n{settings}\n")
    return tmp_path


def check(folder, *overrides):
    return ray_paprika.check(folder / "config.yaml", *(each.format(folder) for each in overrides))


def run(folder, *overrides):
    """All that a run does before it matches."""
    pipeline = Pipeline(load_config(folder / "config.yaml", [each.format(folder) for each in overrides]))
    assert [benchmark.build().key for benchmark in pipeline.benchmarks] == list(pipeline.annotations)
    pipeline.tasks.build()
    return pipeline


def both_stop(message, folder, *overrides):
    with pytest.raises(UserError, match=message):
        check(folder, *overrides)
    with pytest.raises(UserError, match=message):
        run(folder, *overrides).matches.build()


def test_one_screen_shows_what_was_understood(project, capsys):
    (project / "tasks.csv").write_text("video,task\nv0,how to TEA\nv1,Juggling\nv2,Tea")
    shutil.copy(project / "features/v5.npy", project / "features/Tea at home.npy")
    (project / "features/v3.npy").unlink()
    (project / "articles").mkdir()
    shutil.move(project / "tea.md", project / "articles")
    (project / "articles/coffee.pdf").write_text("%PDF")
    show_check(check(project, BENCHMARK, "corpus.tasks={}/tasks.csv", "knowledge.articles={}/articles"))
    screen = capsys.readouterr().out
    assert len(screen.splitlines()) < 24
    for fact in [
        "4. Strain the tea",
        "1 file not read: coffee.pdf",
        "3 videos: v0, v1, v2",
        "3:12 long, in 60 segments of 9.6 s, width 32",
        "3 more held out for validation and test, 1 of them copies",
        "Juggling (1 video) -> no article",
        "how to TEA (1 video) -> Tea",
        "mine: 3 train, 1 validation, 1 test",
        "steps cover 100% of the time",
        "1 video without features: v3",
    ]:
        assert fact in screen


@pytest.mark.parametrize("setting", [BENCHMARK, "corpus.annotations={}/notes.csv"])
def test_frame_numbers_stop_a_run_until_their_rate_is_given(project, setting):
    write_notes(project / "notes.csv", lambda seconds: seconds * 25)
    both_stop("end at 4,800 s, the video at 192 s.*frame numbers", project, setting)
    found = check(project, setting, setting.partition("annotations")[0] + "annotation_fps=25")
    assert (found.get("annotations") or found["benchmarks"]["mine"])["coverage"] == 1


def test_a_misspelt_step_in_the_corpus_annotations_is_named(project):
    (project / "notes.csv").write_text("video,task,step,start,end\nv0,Tea,Warm the pan,0,20")
    both_stop("v0: 'Warm the pan'.*'Warm the pot'", project, "corpus.annotations={}/notes.csv")


def test_a_file_off_the_others_scale_is_unreadable(project):
    np.save(project / "features/v1.npy", np.load(project / "features/v1.npy") * 255)
    np.save(project / "features/v2.npy", np.zeros((20, 32)))
    both_stop(r"(?s)2 unreadable.*v1.npy: off the others' scale.*v2.npy: all zeros", project)
    assert check(project, "corpus.skip_unreadable=true")["videos"] == 4


def test_an_edited_video_inside_an_hdf5_file_is_read_again(project):
    settings = "corpus.features={}/all.h5", BENCHMARK
    for rows in (20, 19):
        with h5py.File(project / "all.h5", "w") as file:
            file.update({path.stem: np.load(path) for path in (project / "features").glob("v[1-5].npy")})
            file["v0"] = np.load(project / "features/v0.npy")[:rows]
        assert check(project, *settings)["segments"] == 60 + rows
        assert run(project, *settings).features.manifest.segments == 60 + rows


def test_a_project_without_a_corpus_is_checked_too(project, capsys):
    (project / "config.yaml").write_text("knowledge: {articles: tea.md, embeddings: steps.npy}")
    show_check(check(project))
    assert "4. Strain the tea" in capsys.readouterr().out
    found = check(project, BENCHMARK, "benchmarks.mine.features={}/features")
    assert found["benchmarks"]["mine"]["segments"] == 120


def test_a_renamed_video_file_is_counted_as_held_out(project):
    for folder in ("videos", "bench"):
        (project / folder).mkdir()
    for video in range(3):
        colour_clip(project / f"bench/v{video}.mp4", [(80 * video, 0, 0)], seconds=2)
        shutil.copy(project / f"bench/v{video}.mp4", project / f"videos/Tea [{video}].mp4")
    write_notes(project / "notes.csv", lambda seconds: seconds / 96, SPLITS[3:])
    sources = "corpus.features=null", "corpus.video_folder={}/videos", "benchmarks.mine.video_folder={}/bench"
    found = check(project, BENCHMARK, *sources)
    assert (found["first_ids"], found["videos_held_out"], found["total_seconds"]) == (["Tea [0]"], 2, 2)


def copy_features(project, change):
    (project / "other").mkdir()
    for video in range(6):
        np.save(project / f"other/w{video}.npy", change(np.load(project / f"features/v{video}.npy")))
    return "benchmarks.other.annotations={}/other.csv", "benchmarks.other.features={}/other"


def test_a_benchmark_off_the_corpus_scale_is_refused(project):
    write_notes(project / "other.csv", prefix="w")
    both_stop("other are off the corpus's scale", project, *copy_features(project, lambda rows: rows / 10))


def test_a_benchmark_cannot_train_on_renamed_test_videos_of_another(project):
    write_notes(project / "other.csv", splits=SPLITS[::-1], prefix="w")
    other = copy_features(project, lambda rows: rows.astype(np.float16))
    both_stop(
        r"mine trains or validates on copies of the test videos of other:\s+v0", project, BENCHMARK, *other
    )


def test_embeddings_of_another_encoder_stop_a_run(project):
    np.save(project / "steps.npy", np.random.default_rng(1).standard_normal((4, 32)))
    both_stop("no better than chance", project)
    assert check(project, "knowledge.trust_embeddings=true")["match"]["deviations"] < 2


# What `check` finds, or its message. The articles' tests cover article-order, which has no corpus.
CASES = {
    "annotation-milliseconds": {"videos": 4},
    "one-row-a-second": "end at 120 s, the video at 1,152 s.*row_seconds=1 ",
    "one-row-a-second corpus.row_seconds=1": {"segments": 4 * 13},
    "batch-axis": {"videos": 3, "segments": 120},
    "stray-video-npy": {"videos": 21},
    "video-features-sidecars": {"first_ids": ["v0", "v1"], "total_seconds": 24},
    "subtitle-names": {"videos_with_subtitles": 3},
    "title-id-leak": {"videos": 4, "videos_held_out": 2},
    "conflicting-splits": {"videos": 10},
    "encoder-mismatch": "no better than chance",
}


@pytest.mark.parametrize("case", CASES)
def test_the_shared_projects(tmp_path, case):
    name, *overrides = case.split()
    folder = shared(f"../cases/projects/{name}")
    overrides.append(f"output={tmp_path}")
    if isinstance(CASES[case], str):
        return both_stop(re.compile(CASES[case]), folder, *overrides)
    found, pipeline = check(folder, *overrides), run(folder, *overrides)
    assert {key: found[key] for key in CASES[case]} == CASES[case]
    stored = pipeline.features.table("segments", "seconds").to_pydict()
    assert (len(stored["segments"]), sum(stored["segments"])) == (found["videos"], found["segments"])
    assert sum(stored["seconds"]) == pytest.approx(found["total_seconds"])
    tested = {video for notes in pipeline.annotations.values() for video in notes.in_split("test")}
    for key, notes in pipeline.annotations.items():
        assert not tested & (notes.in_split("train") | notes.in_split("validation"))
        assert (found["benchmarks"][key]["coverage"], found["benchmarks"][key]["steps_past_the_end"]) == (
            1,
            0,
        )


@pytest.mark.parametrize("name", ["kitchen", "narration", "golden"])
def test_real_projects_raise_no_alarm(tmp_path, capsys, name):
    assert check(shared(name), f"output={tmp_path}")["match"]["deviations"] > 10
    assert "Warning" not in capsys.readouterr().err
