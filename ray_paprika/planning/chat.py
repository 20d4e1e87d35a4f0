"""A teacher's or a judge's replies, each asked for once and then read from a cache."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from ray_paprika.errors import import_extra
from ray_paprika.planning.prompts import Prompt
from ray_paprika.settings.planning import ChatSettings
from ray_paprika.store import storage


class CachedChat:
    """One file a reply, so that workers share the folder without locks and a failed run loses nothing."""

    def __init__(self, settings: ChatSettings, folder: str, device: str = "cpu") -> None:
        self.settings, self.folder, self.device = settings, folder, device

    def __call__(self, prompts: Sequence[Prompt]) -> list[str]:
        shown = [prompt if self.settings.pictures else Prompt(prompt.text) for prompt in prompts]
        paths = [self.path_of(prompt) for prompt in shown]
        missing = {
            path: prompt for path, prompt in zip(paths, shown, strict=True) if not storage.exists(path)
        }
        if missing:
            (self.ask_endpoint if self.settings.endpoint else self.ask_local_model)(missing)
        return [storage.read_json(path)["reply"] for path in paths]

    def path_of(self, prompt: Prompt) -> str:
        sizes = [picture.size for picture in prompt.pictures]
        request = [self.settings.identity, prompt.text, sizes]
        digest = hashlib.sha256(json.dumps(request).encode())
        for picture in prompt.pictures:
            digest.update(picture.tobytes())
        return f"{self.folder}/{digest.hexdigest()}.json"

    def store(self, path: str, prompt: Prompt, reply: str) -> None:
        storage.write_json(path, {"prompt": prompt.text, "reply": reply})

    def ask_endpoint(self, missing: dict[str, Prompt]) -> None:
        endpoint = import_extra("ray_paprika.planning.endpoint", "planning").Endpoint(self.settings)
        with ThreadPoolExecutor(self.settings.concurrency) as pool:
            list(pool.map(lambda path: self.store(path, missing[path], endpoint(missing[path])), missing))

    def ask_local_model(self, missing: dict[str, Prompt]) -> None:
        paths = list(missing)
        replies = self.local_model([missing[path] for path in paths], self.settings.max_tokens)
        for path, reply in zip(paths, replies, strict=True):
            self.store(path, missing[path], reply)

    @cached_property
    def local_model(self) -> Any:
        return import_extra("ray_paprika.planning.local_model", "planning").LocalModel(
            self.settings.model, self.device
        )
