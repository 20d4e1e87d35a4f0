"""Starting a training again after a failure, on what is left of the cluster.

Ray Train would ask for the same workers as before, and wait for a node that is gone.
"""

from collections.abc import Callable

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.runtime.capacity import Slots
from ray_paprika.runtime.failures import GOES_ON, diagnose, in_one_line
from ray_paprika.runtime.parallel import ATTEMPTS

MOST_WAITS = 30  # Ray Train waits a minute each time
ROLL_CALL_SECONDS = 90  # Ray gives up on a silent node sooner


class WorkersLost(Exception):
    """Training stopped for a reason other than the user's input, so another try may succeed."""


class NoRoom(Exception):
    """The workers did not start, since their CPUs or GPUs are busy or not there yet."""


def keep_training(
    title: str, train: Callable[[Slots], None], slots: Callable[[], Slots], saved_update: Callable[[], int]
) -> None:
    """Call `train(slots())` until it ends well. Each call must go on from the last checkpoint."""
    workers, saved = slots(), saved_update()
    failures = waits = 0
    while True:
        try:
            return train(workers)
        except NoRoom:
            waits += 1
            if waits == MOST_WAITS:
                raise UserError(
                    f"{title} waited in vain for {_in_words(workers)}. See with `ray status` what holds "
                    f"the cluster or keeps it from growing, or ask for fewer workers. {GOES_ON}"
                ) from None
            console.say(f"{title} is waiting for room for {_in_words(workers)}")
            workers = _what_is_left(title, slots)
        except WorkersLost as error:
            known = diagnose(error)
            before, saved = saved, saved_update()
            failures, waits = (failures + 1 if saved == before else 1), 0
            if failures == ATTEMPTS:
                why = in_one_line(error) if known else str(error).strip()[-2000:]
                raise UserError(
                    f"{title} failed {ATTEMPTS} times without progress: {why} {GOES_ON}"
                ) from None
            workers = _what_is_left(title, slots)
            console.warn(
                f"{title} was interrupted ({known.cause if known else in_one_line(error)}), "
                f"and goes on from update {saved:,} with {_in_words(workers)}."
            )


def _what_is_left(title: str, slots: Callable[[], Slots]) -> Slots:
    _roll_call()
    try:
        return slots()
    except UserError as error:
        raise UserError(f"{title} lost the nodes that it ran on. {error} {GOES_ON}") from None


def _roll_call() -> None:
    """Wait until each node has answered or is known to be dead. Workers notice a loss before Ray does."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    answer = ray.remote(num_cpus=0)(lambda: None)
    places = [
        NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in ray.nodes() if node["Alive"]
    ]
    answers = [answer.options(scheduling_strategy=place).remote() for place in places]
    ray.wait(answers, num_returns=len(answers), timeout=ROLL_CALL_SECONDS)


def _in_words(slots: Slots) -> str:
    return f"{slots.count} {'GPU' if slots.gpus else 'CPU'} worker{'s' if slots.count > 1 else ''}"
