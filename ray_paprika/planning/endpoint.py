"""A chat model behind an OpenAI-compatible endpoint."""

import base64
import os
import time
from typing import Any

import openai
from PIL.Image import Image

from ray_paprika.errors import UserError
from ray_paprika.planning.pictures import jpeg
from ray_paprika.planning.prompts import Prompt, Reply
from ray_paprika.settings.planning import ChatSettings

THINKING_TOKENS = 8192  # a reasoning model's limit covers its thoughts as well as its reply
TRIES_IF_EMPTY = 2
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 60.0


def picture_part(picture: Image) -> dict[str, Any]:
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg(picture)).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


class Endpoint:
    """Several threads may call it at once."""

    def __init__(self, settings: ChatSettings) -> None:
        self.settings = settings
        # The client insists on a key, though a local server needs none.
        key = os.environ.get(settings.key_variable, "").strip() or "no-key-given"
        self.client = openai.OpenAI(base_url=settings.endpoint, api_key=key)
        self.refused: set[str] = set()  # parameters that the model does not take

    def __call__(self, prompt: Prompt) -> Reply:
        parts = [*map(picture_part, prompt.pictures), {"type": "text", "text": prompt.text}]
        message = {"role": "user", "content": parts if prompt.pictures else prompt.text}
        for _ in range(TRIES_IF_EMPTY):
            try:
                completion = self._patiently(message)
            except openai.APIError as error:
                raise UserError(self._explain(error)) from None
            if not getattr(completion, "choices", None):
                address = self.settings.endpoint
                raise UserError(f"{address} sent no chat completion. The address usually ends in /v1.")
            choice = completion.choices[0]
            is_cut = choice.finish_reason in ("length", "content_filter")
            reply = Reply((choice.message.content or "").strip(), is_cut)
            if reply.text or reply.is_cut:
                break
        return reply

    def _patiently(self, message: Any) -> Any:
        """The client's own retries end within two seconds, and a rate limit lasts up to a minute."""
        deadline, pause = time.monotonic() + self.settings.patience_seconds, FIRST_PAUSE_SECONDS
        while True:
            try:
                return self._complete(message)
            except openai.RateLimitError as error:
                if error.code == "insufficient_quota" or time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def _complete(self, message: Any) -> Any:
        """Reasoning models refuse two parameters, and only the refusal tells such a model from others."""
        options: dict[str, Any] = {} if "temperature" in self.refused else {"temperature": 0}
        if "max_tokens" in self.refused:
            options["max_completion_tokens"] = self.settings.max_tokens + THINKING_TOKENS
        else:
            options["max_tokens"] = self.settings.max_tokens
        try:
            return self.client.chat.completions.create(
                model=self.settings.model, messages=[message], **options
            )
        except openai.BadRequestError as error:
            text = str(error).casefold()
            if "max_tokens" in options and "max_completion_tokens" in text and "support" in text:
                self.refused.add("max_tokens")
            elif "temperature" in options and "temperature" in text:
                self.refused.add("temperature")
            else:
                raise
        return self._complete(message)

    def _explain(self, error: openai.APIError) -> str:
        settings = self.settings
        # A server may quote the key, whole or in part, when it refuses it.
        cause = str(error).replace(self.client.api_key, "***")
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            cause, cure = "access was refused", f"Check the key in ${settings.key_variable}."
        elif error.code == "insufficient_quota":
            cure = "The account's quota is used up. Raise it and run again."
        elif isinstance(error, openai.RateLimitError):
            cure = (
                f"Its rate limit did not lift within {settings.patience_seconds:g} s. Run again with a lower "
                f"concurrency than {settings.concurrency}, or a higher patience_seconds."
            )
        else:
            cure = "Check the endpoint and the model's name."
        problem = f"{settings.model} at {settings.endpoint} did not answer: {cause}"
        return f"{problem}\n{cure} Earlier replies are kept."
