"""A teacher's or a judge's replies, each asked for once and then read from a cache."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from ray_paprika.errors import import_extra
from ray_paprika.planning.prompts import Prompt, Reply
from ray_paprika.settings.planning import ChatSettings
from ray_paprika.store import storage

FEWEST_CHARACTERS_PER_TOKEN = 2.5


class CachedChat:
    """One file a reply, so that workers share the folder without locks and a failed run loses nothing.

    A reply that was cut off comes back empty, since half a plan reads like a whole one. It is stored, as it
    would be cut again. An empty reply is not stored.
    """

    def __init__(self, settings: ChatSettings, folder: str, device: str = "cpu") -> None:
        self.settings, self.folder, self.device = settings, folder, device
        self.unusable: Counter[str] = Counter()  # the replies that were `cut` or `empty`

    def __call__(self, prompts: Sequence[Prompt]) -> list[str]:
        shown = [prompt if self.settings.pictures else Prompt(prompt.text) for prompt in prompts]
        paths = [self.path_of(prompt) for prompt in shown]
        prompt_at = dict(zip(paths, shown, strict=True))
        reply_at = {path: reply for path in prompt_at if (reply := self.stored(path))}
        if missing := {path: prompt for path, prompt in prompt_at.items() if path not in reply_at}:
            ask = self.ask_endpoint if self.settings.endpoint else self.ask_local_model
            reply_at |= zip(missing, ask(missing), strict=True)
        replies = [reply_at[path] for path in paths]
        self.unusable["cut"] += sum(reply.is_cut for reply in replies)
        self.unusable["empty"] += sum(not reply.text and not reply.is_cut for reply in replies)
        return ["" if reply.is_cut else reply.text for reply in replies]

    def path_of(self, prompt: Prompt) -> str:
        sizes = [picture.size for picture in prompt.pictures]
        request = [self.settings.identity, prompt.text, sizes]
        digest = hashlib.sha256(json.dumps(request).encode())
        for picture in prompt.pictures:
            digest.update(picture.tobytes())
        return f"{self.folder}/{digest.hexdigest()}.json"

    def stored(self, path: str) -> Reply | None:
        if not storage.exists(path):
            return None
        record = storage.read_json(path)
        text = record["reply"].strip()
        # Format 1 stored empty replies, and did not say which were cut.
        may_be_cut = len(text) > FEWEST_CHARACTERS_PER_TOKEN * self.settings.max_tokens
        if not text or ("cut" not in record and may_be_cut):
            return None
        return Reply(text, record.get("cut", False))

    def store(self, path: str, prompt: Prompt, reply: Reply) -> Reply:
        if reply.text:
            storage.write_json(path, {"prompt": prompt.text, "reply": reply.text, "cut": reply.is_cut})
        return reply

    def ask_endpoint(self, missing: dict[str, Prompt]) -> list[Reply]:
        endpoint = self.endpoint

        def ask(path: str) -> Reply:
            return self.store(path, missing[path], endpoint(missing[path]))

        with ThreadPoolExecutor(self.settings.concurrency) as pool:
            return list(pool.map(ask, missing))

    def ask_local_model(self, missing: dict[str, Prompt]) -> list[Reply]:
        replies = self.local_model(list(missing.values()), self.settings.max_tokens)
        return [self.store(path, missing[path], reply) for path, reply in zip(missing, replies, strict=True)]

    @cached_property
    def endpoint(self) -> Any:
        return import_extra("ray_paprika.planning.endpoint", "planning").Endpoint(self.settings)

    @cached_property
    def local_model(self) -> Any:
        module = import_extra("ray_paprika.planning.local_model", "planning")
        return module.LocalModel(self.settings.model, self.device)
