"""The manual's commands and programs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from chromium import chromium, download, tab, visit
from support import ROOT, blocks, colour_clip, commands

from ray_paprika.cli.main import app
from ray_paprika.runtime.search import independent_draws, points_around
from ray_paprika.settings.load import load_config, validate
from ray_paprika.settings.sweep import Sweep

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def shell(script, folder, environment=Path(sys.executable).parent):
    path = f"{environment}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed_paths(printed):
    return dict(re.findall(r"^(\w+): (/.*)", printed, re.M))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert load_config(None, command.make_context("paprika", words).params["overrides"] or [])
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


def test_the_example_sweep_is_valid():
    import yaml

    sweep = validate(Sweep, yaml.safe_load(blocks(ROOT / "docs/sweeps.md", "yaml")[0]), "sweeps.md")
    points = [
        point for drawn in independent_draws(sweep, sweep.draws) for point in points_around(sweep, drawn)
    ]
    assert len([load_config(None, sweep.settings, sweep.changes(point)) for point in points]) == 72


@pytest.mark.slow
def test_the_demo_and_the_examples_built_on_it(tmp_path):
    shutil.copytree(ROOT / "tune_configs", tmp_path / "tune_configs")
    assert "step_forecasting" in shell("paprika demo", tmp_path)
    for page in (
        ROOT / f"docs/{name}.md" for name in ("settings", "evaluation", "sweeps", "prediction", "search")
    ):
        shell("".join(blocks(page, "sh")), tmp_path)
        for program in blocks(page, "python"):
            shell(f"python -c {shlex.quote(program)}", tmp_path)


@pytest.mark.slow
def test_the_tutorial_with_real_encoders(tmp_path):
    (tmp_path / "videos").mkdir()
    for number, colours in enumerate(np.random.default_rng(0).integers(0, 255, (3, 3, 3))):
        colour_clip(tmp_path / f"videos/clip {number}.mp4", colours, seconds=7)
    *before, learning, going_on = blocks(ROOT / "docs/tutorial.md", "sh")
    with chromium() as browser, tab(browser) as page:
        first = printed_paths(shell("".join(before), tmp_path))
        visit(page, first)
        page.select_option("#task", label="Pinwheels")
        page.select_option("#step", label="3. Roll up the tortilla")
        page.fill("#end", "0:21")
        page.click("#reviewed")
        assert download(page, tmp_path) == tmp_path / "corrections.csv"

        second = printed_paths(shell(learning, tmp_path))
        assert second["model"] != first["model"]
        visit(page, second)
        assert page.locator(".stretch").all_inner_texts() == ["3 Roll up the tortilla"]
    printed = shell(going_on, tmp_path)
    assert re.search(r"clip 0 +0:00 +0:21", printed)
    assert len(list(Path(printed_paths(printed)["features"]).iterdir())) == 3
