"""An aid for a small planner, which left alone forgets keywords and stops early."""

from typing import Any

import torch

from ray_paprika.planning.keywords import unused_keywords
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import listed_steps


class Steering:
    """Favours each keyword until it is used, and going on until the plan is as long as the generic one."""

    def __init__(self, request: Plan, tokenizer: Any, strength: float) -> None:
        self.request, self.tokenizer, self.strength = request, tokenizer, strength
        # A word is tokenized differently after a space.
        self.first_token = {
            keyword: tokenizer.encode(f"a {keyword.strip() or 'a'}", add_special_tokens=False)[1]
            for keyword in request.keywords
        }

    def __call__(self, scores: torch.Tensor, replies: list[list[int]]) -> torch.Tensor:
        for logits, reply in zip(scores, map(self.tokenizer.decode, replies), strict=True):
            unused = {self.first_token[word] for word in unused_keywords(self.request.keywords, [reply])}
            logits[list(unused)] += self.strength
            if len(listed_steps(reply)) < len(self.request.generic):
                logits[self.tokenizer.eos_token_id] -= self.strength
        return scores
