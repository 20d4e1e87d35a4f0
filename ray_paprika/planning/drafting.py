"""Several replies to one prompt. Unlike `generate`, this reads the prompt once and drops finished replies."""

from collections.abc import Callable

import torch

from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.prompts import Prompt

# The logits of the unfinished replies, and their tokens so far → the next token of each.
Choice = Callable[[torch.Tensor, list[list[int]]], torch.Tensor]


def sample(logits: torch.Tensor) -> torch.Tensor:
    return torch.multinomial(logits.softmax(1), 1)[:, 0]


def sample_best(logits: torch.Tensor, among: int, temperature: float) -> torch.Tensor:
    best, tokens = logits.topk(among)
    return tokens.gather(1, sample(best / temperature)[:, None])[:, 0]


@torch.no_grad()
def draft(model: LocalModel, prompt: Prompt, count: int, max_tokens: int, choose: Choice) -> list[list[int]]:
    """The tokens of each reply, up to its stop token."""
    output = model.network(**model.inputs([prompt]), logits_to_keep=1, use_cache=True)
    cache_name = "cache" if "cache" in output else "past_key_values"  # its name in older transformers
    cache, logits = output[cache_name], output.logits[:, -1].repeat(count, 1)
    cache.batch_repeat_interleave(count)
    replies: list[list[int]] = [[] for _ in range(count)]
    unfinished = replies
    while True:
        logits = logits.float()
        logits[:, model.barred_tokens] = -torch.inf
        tokens = choose(logits, unfinished)
        for reply, token in zip(unfinished, tokens.tolist(), strict=True):
            reply.append(token)
        rows = (tokens != model.tokenizer.eos_token_id).nonzero()[:, 0]
        if not len(rows) or len(unfinished[0]) == max_tokens:
            return replies
        if len(rows) < len(unfinished):
            cache.batch_select_indices(rows)
            unfinished = [unfinished[row] for row in rows.tolist()]
        inputs = {"input_ids": tokens[rows, None], cache_name: cache}
        logits = model.network(**inputs, use_cache=True).logits[:, -1]
