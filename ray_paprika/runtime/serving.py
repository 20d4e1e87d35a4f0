"""Actors that hold a model on a GPU, for the many CPU processes that feed it."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray_paprika.errors import UserError
from ray_paprika.runtime import session
from ray_paprika.runtime.capacity import Slots
from ray_paprika.runtime.cards import own_device
from ray_paprika.settings.schema import Config


class ServerLost(UserError):
    """Another try may find other cards."""


class Servers:
    """Can be sent to any process. Each call goes to the next actor."""

    def __init__(self, actors: list[Any]) -> None:
        self.actors = actors

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(model, *arguments)`."""
        import ray

        actor = self.actors[next(self._turns) % len(self.actors)]
        try:
            return ray.get(actor.call.remote(function, *arguments))
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, UserError):
                raise error.cause from None
            raise
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
            raise ServerLost(f"A GPU's process was lost. Finished work is kept. Ray says: {error}") from None

    @functools.cached_property
    def _turns(self) -> Iterator[int]:
        return itertools.count(os.getpid())  # so that callers do not all begin with the first


@contextmanager
def serving(config: Config, make_model: Callable[[str], Any], slots: Slots) -> Iterator[Servers]:
    """Each actor calls `make_model(device)` once. They take no core, since they mostly wait for the card."""
    ray = session.connect(config)
    server = ray.remote(num_cpus=0, num_gpus=slots.gpus)(_Server)
    actors = [server.remote(make_model) for _ in range(slots.count)]
    try:
        for actor in actors:
            actor.call.remote(id)  # loads the model while the callers start
        yield Servers(actors)
    finally:
        for actor in actors:
            ray.kill(actor)


class _Server:
    """Builds its model on first use, so that a user's error comes back as one."""

    def __init__(self, make_model: Callable[[str], Any]) -> None:
        session.enter_worker()
        self.model = functools.cache(lambda: make_model(own_device()))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self.model(), *arguments)
