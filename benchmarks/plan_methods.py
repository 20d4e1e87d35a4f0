"""Where articles are cut: `python -m benchmarks.plan_methods`.

plan_methods.csv has wikiHow articles on making, cleaning and mending things, drawn at random, without those
that only list tips. The length of each one's first method is model-labelled.
"""

import csv
from pathlib import Path

import numpy as np

from benchmarks.harness import REAL_DATA, report
from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.planning.methods import method_bounds
from ray_paprika.readers.articles import read_articles
from ray_paprika.settings.planning import PlanSettings


def judge(name, cases, encoder):
    """A case is an article's steps and the length of its first method."""
    found = np.array([method_bounds(steps, encoder(steps))[1] for steps, _ in cases])
    wanted = np.array([length for _, length in cases])
    uncut = sum(len(steps) == length for steps, length in cases)
    detail = f"{sum(found < wanted)} too short, {sum(found > wanted)} too long; {uncut} right if never cut"
    report(name, f"{sum(found == wanted)} of {len(cases)}", detail)


def main():
    encoder = TextEncoder(PlanSettings().search_encoder)
    steps_of = dict(read_articles(REAL_DATA / "wikihow/how_to_steps.tar.gz"))
    _, *rows = csv.reader(Path(__file__).with_suffix(".csv").read_text().splitlines())
    for split in ("fit", "test"):
        cases = [
            (steps_of[title], len(steps_of[title]) if length == "all" else int(length))
            for title, length, own_split in rows
            if own_split == split
        ]
        judge(f"wikiHow, {split}", cases, encoder)
    for name, path in [
        ("Kitchen", "kitchen/wikihow/step_label_text.json"),
        ("Narration", "narration/articles.csv"),
    ]:
        cases = [(steps, len(steps)) for _, steps in read_articles(REAL_DATA / path)]
        judge(f"{name} recipes, one method each", cases, encoder)


if __name__ == "__main__":
    main()
