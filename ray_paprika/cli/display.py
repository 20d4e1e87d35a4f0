"""Results for a person to read."""

from typing import Any

from ray_paprika.console import harmless, print_table
from ray_paprika.reports import ablation, accuracy, label_accuracy
from ray_paprika.settings.load import flatten

SHOWN_LABELS = 12
SHOWN_BELOW = ("explanation", "gained", "verdict")


def show_result(result: dict[str, Any]) -> None:
    below = {*SHOWN_BELOW, "samples"} if "ablation" in result else SHOWN_BELOW
    for key, value in flatten({k: v for k, v in result.items() if k not in below}).items():
        if not isinstance(value, list) and value is not None:
            print(f"{key}: {value:g}" if isinstance(value, float) else f"{key}: {value}")
    if result.get("label_accuracy"):
        print(f"\n{label_accuracy.CAPTION}")
        print_table(*label_accuracy.table(result["label_accuracy"]))
    for name in result.get("true_steps", []):
        print(f"true step: {harmless(name)}")
    if "explanation" in result:
        _show_explanation(result["explanation"])
    for video in result.get("predictions", []):
        _show_timeline(video)
    if "ablation" in result:
        print(f"\n{ablation.caption(result['samples'])}")
        print_table(result["ablation"][0], result["ablation"][1:])
        print("", *map(harmless, result["findings"]), sep="\n")
    if "accuracy" in result:
        print(f"\n{accuracy.CAPTION}")
        print_table(*accuracy.side_by_side(result))
        print(f"\n{result['verdict']}")


def _show_explanation(columns: dict[str, list[dict[str, Any]]]) -> None:
    rows: list[list[Any]] = []
    for column, labels in columns.items():
        shown = [[str(label["id"]), label["name"]] for label in labels[:SHOWN_LABELS]] or [["", "(none)"]]
        shown += [["", f"... and {len(labels) - SHOWN_LABELS} more"]] * (len(labels) > SHOWN_LABELS)
        rows += [[column if place == 0 else "", *cells] for place, cells in enumerate(shown)]
    print()
    print_table(["Label", "Id", "Name"], rows)


def _show_timeline(video: dict[str, Any]) -> None:
    from ray_paprika.reports.timeline import clock

    if video["task"] is None:
        print(f"\n{video['video_id']}: fits no article (the nearest is {video['nearest_task']})")
        print(f"{video['warning']}.")
        return
    doubt = " (the video is too short to tell if it fits)" * (video["fit"] is None)
    print(f"\n{video['video_id']}: {', then '.join(video['tasks'])}{doubt}")
    if video["warning"]:
        print(f"{video['warning']}.")
    rows = [
        [
            clock(step["start"]),
            clock(step["end"]),
            f"{step['confidence']:.0%}",
            step["headline"] or "(no step)",
        ]
        for step in video["steps"]
    ]
    rows += [["next", "", f"{step['confidence']:.0%}", step["headline"]] for step in video["next_steps"]]
    print_table(["Start", "End", "Confidence", "Step"], rows)
    _show_deviations(video["checklist"])


def _show_deviations(checklist: list[dict[str, Any]]) -> None:
    rows = [
        [
            row["status"].replace("_", " ") if row["due"] else "not yet",
            f"{row['chance_done']:.0%}",
            row["headline"],
            row["precondition"] or "",
        ]
        for row in checklist
        if row["status"] != "done"
    ]
    print(f"{len(checklist) - len(rows)} of {len(checklist)} steps done in order")
    if rows:
        print_table(["Status", "Chance done", "Step", "Clashes with"], rows)
