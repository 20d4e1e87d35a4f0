"""Users' text must not steer the terminal."""

import io
import signal

import pytest
import typer
from rich.console import Console

from ray_paprika import console
from ray_paprika.cli.common import finish
from ray_paprika.errors import UserError

NAME = "[red]Crêpes\x1b]0;title\x07\x9b2J\r\u202e\udc80"
SHOWN = r"[red]Crêpes\x1b]0;title\x07\x9b2J\r\u202e\udc80"


@pytest.fixture(autouse=True)
def keep_signal_handler():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


def test_messages_and_progress(capsys):
    console.say(NAME)
    console.warn(NAME)
    with console.progress(NAME, 1):
        pass
    assert capsys.readouterr().err.count(SHOWN) == 4


def test_the_progress_bar_of_a_terminal(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(console, "messages", Console(file=screen, force_terminal=True, width=200))
    with console.progress(NAME, 1):
        pass
    assert "\x1b]0;" not in screen.getvalue()


def test_tables(capsys):
    console.print_table([NAME, "Other" * 4], [[NAME, 1]], title=NAME)
    assert capsys.readouterr().out.count(SHOWN) == 3


def test_results_and_errors(capsys):
    finish(lambda: {NAME: [{"step": NAME}]}, False, lambda result: print(*result, result[SHOWN][0]["step"]))
    assert capsys.readouterr().out.count(SHOWN) == 2

    def fail():
        raise UserError(f"{NAME}\n  is broken")

    with pytest.raises(typer.Exit):
        finish(fail, False)
    assert capsys.readouterr().err == f"Error: {SHOWN}\n  is broken\n"
