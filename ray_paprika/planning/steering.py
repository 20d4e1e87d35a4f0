"""Two aids for a small planner, which left alone forgets keywords, stops early and strays."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import torch
import transformers

from ray_paprika.planning.keywords import unused_keywords
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import listed_steps


class Steering(transformers.LogitsProcessor):
    """Favours each keyword until it is used, and going on until the plan is as long as the generic one."""

    def __init__(self, requests: Sequence[Plan], tokenizer: Any, strength: float) -> None:
        self.requests, self.tokenizer, self.strength = requests, tokenizer, strength
        self.first_token = {
            keyword: tokenizer.encode(f"a {keyword.strip() or 'a'}", add_special_tokens=False)[
                1
            ]  # after a space
            for request in requests
            for keyword in request.keywords
        }
        self.prompt_length: int | None = None

    def __call__(self, input_ids: torch.Tensor, scores: Any) -> Any:
        self.prompt_length = self.prompt_length or input_ids.shape[1]
        replies = self.tokenizer.batch_decode(input_ids[:, self.prompt_length :].tolist())
        for logits, request, reply in zip(scores, self.requests, replies, strict=True):
            unused = {self.first_token[word] for word in unused_keywords(request.keywords, [reply])}
            logits[list(unused)] += self.strength
            if len(listed_steps(reply)) < len(request.generic):
                logits[self.tokenizer.eos_token_id] -= self.strength
        return scores


def edit_generic(plan: Plan) -> Plan:
    """The generic plan, with the planner's own step in each place where that brings in a new keyword."""
    if not (plan.generic and plan.keywords):
        return plan
    steps: list[str] = []
    for own, usual in zip_longest(plan.steps, plan.generic, fillvalue=""):
        unused = unused_keywords(plan.keywords, steps)
        steps.append(own if unused_keywords(unused, [own]) != unused else usual)
    return plan.with_steps([step for step in steps if step])
