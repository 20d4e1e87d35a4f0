"""Steers greedy decoding. Left alone, a small model forgets keywords, strays, loops and stops early."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from ray_paprika.planning.keywords import keyword_coverage, words
from ray_paprika.planning.plans import Plan


class Steering(transformers.LogitsProcessor):
    """Adds `strength` to the logits of the tokens that a plan still lacks, and takes it from repeats."""

    def __init__(self, requests: Sequence[Plan], tokenizer: Any, strength: float) -> None:
        self.requests, self.tokenizer, self.strength = requests, tokenizer, strength
        self.prompt_length: int | None = None

    def __call__(self, input_ids: torch.Tensor, scores: Any) -> Any:
        self.prompt_length = self.prompt_length or input_ids.shape[1]
        replies = input_ids[:, self.prompt_length :].tolist()
        for logits, request, tokens in zip(scores, self.requests, replies, strict=True):
            reply = self.tokenizer.decode(tokens)
            *finished, current = reply.strip(" ").split("\n")
            usual = words(request.generic[len(finished)]) if len(finished) < len(request.generic) else []
            logits[self.lacking(request.keywords, reply)] += self.strength
            logits[self.lacking(usual, current)] += self.strength * G
            logits[repeating(tokens)] -= self.strength * R
            if request.generic:  # aim at the generic plan's length
                long_enough = len(finished) + 1 >= len(request.generic)
                logits[self.tokenizer.eos_token_id] += self.strength if long_enough else -self.strength
        return scores

    def lacking(self, wanted: Sequence[str], text: str) -> list[int]:
        """The first token, as spelt after a space, of each wanted word that the text does not use."""
        unused = (word for word in wanted if not keyword_coverage([word], [text]))
        return list({self.tokenizer.encode(f"a {word}", add_special_tokens=False)[1] for word in unused})


def repeating(tokens: list[int]) -> list[int]:
    """The tokens that would repeat a run of three."""
    return list({tokens[end] for end in range(2, len(tokens)) if tokens[end - 2 : end] == tokens[-2:]})
G=R=1
