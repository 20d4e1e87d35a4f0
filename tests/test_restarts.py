"""When a training starts again, and what it says when it gives up. test_failures.py does so on real nodes."""

import pytest

from ray_paprika.errors import UserError
from ray_paprika.runtime import restarts
from ray_paprika.runtime.capacity import Slots
from ray_paprika.runtime.restarts import NoRoom, WorkersLost, keep_training

TWO = Slots(2, 1, 0)


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr(restarts, "_roll_call", lambda: None)


def failing(errors):
    def train(_):
        if errors:
            raise errors.pop()

    return train


def test_any_number_of_failures_is_borne_while_it_gets_on():
    errors = [WorkersLost("The actor died unexpectedly")] * 10
    keep_training("It", failing(errors), lambda: TWO, lambda: 10 - len(errors))
    assert not errors


@pytest.mark.parametrize(
    ("error", "tries", "message"),
    [
        (WorkersLost("torch.OutOfMemoryError: CUDA out of memory."), 3, "GPU ran out of memory. Lower the"),
        (
            WorkersLost("Traceback\nKeyError: 'mine'"),
            3,
            "3 times without progress: Traceback\nKeyError: 'mine'",
        ),
        (NoRoom(), restarts.MOST_WAITS, "waited in vain for 2 CPU workers"),
    ],
)
def test_it_gives_up_and_says_why(error, tries, message):
    errors = [error] * 100
    with pytest.raises(UserError, match=message):
        keep_training("It", failing(errors), lambda: TWO, lambda: 0)
    assert len(errors) == 100 - tries


def test_it_stops_when_no_node_is_left():
    errors = [WorkersLost("The actor died because its node has died.")]

    def slots():
        if not errors:
            raise UserError("It needs 2 GPUs, but the cluster has 0.")
        return TWO

    with pytest.raises(UserError, match=r"lost the nodes that it ran on.*cluster has 0"):
        keep_training("It", failing(errors), slots, lambda: 0)
