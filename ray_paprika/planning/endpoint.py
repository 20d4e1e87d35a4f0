"""A chat model behind an OpenAI-compatible endpoint."""

import base64
import os
from typing import Any

import openai
from PIL.Image import Image

from ray_paprika.errors import UserError
from ray_paprika.planning.pictures import jpeg
from ray_paprika.planning.prompts import Prompt
from ray_paprika.settings.planning import ChatSettings


def picture_part(picture: Image) -> dict[str, Any]:
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg(picture)).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


class Endpoint:
    def __init__(self, settings: ChatSettings) -> None:
        self.settings = settings
        # The client insists on a key, though a local server needs none.
        key = os.environ.get(settings.key_variable, "").strip() or "no-key-given"
        self.client = openai.OpenAI(base_url=settings.endpoint, api_key=key)

    def __call__(self, prompt: Prompt) -> str:
        settings = self.settings
        parts = [*map(picture_part, prompt.pictures), {"type": "text", "text": prompt.text}]
        message: Any = {"role": "user", "content": parts if prompt.pictures else prompt.text}
        try:
            completion = self.client.chat.completions.create(
                model=settings.model, messages=[message], temperature=0, max_tokens=settings.max_tokens
            )
        except openai.APIError as error:
            # A server may quote the key, whole or in part, when it refuses it.
            refused = isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError)
            cause = "access was refused" if refused else str(error).replace(self.client.api_key, "***")
            raise UserError(
                f"{settings.model} at {settings.endpoint} did not answer: {cause}\n"
                f"Check the endpoint, the model's name and the key in ${settings.key_variable}."
            ) from None
        if not getattr(completion, "choices", None):
            raise UserError(f"{settings.endpoint} sent no chat completion. The address usually ends in /v1.")
        return completion.choices[0].message.content or ""
