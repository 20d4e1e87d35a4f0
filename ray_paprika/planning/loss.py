"""The planner's loss: cross-entropy, plus lambda times the customization loss."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import torch

from ray_paprika.planning.drafting import draft, sample
from ray_paprika.planning.judge import rate_relevance
from ray_paprika.planning.keywords import keyword_coverage
from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.planner import planning_prompt, steps_of
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import Chat, numbered

# Each plan's relevance from 0 to 1, or None where it has none.
Reward = Callable[[Sequence[Plan]], Sequence[float | None]]


def coverage_reward(plans: Sequence[Plan]) -> list[float | None]:
    return [keyword_coverage(plan.keywords, plan.steps) if plan.keywords else None for plan in plans]


def judge_reward(judge: Chat) -> Reward:
    def reward(plans: Sequence[Plan]) -> list[float | None]:
        return [None if rating is None else (rating - 1) / 4 for rating in rate_relevance(plans, judge)]

    return reward


def cross_entropy(model: LocalModel, plan: Plan) -> torch.Tensor:
    """Per token of the plan's steps."""
    prompt = planning_prompt(plan)
    return -model.log_probabilities(prompt, model.reply_tokens(prompt, numbered(plan.steps))).mean()


class Sample(NamedTuple):
    tokens: list[int]
    reward: float


def rated_samples(
    model: LocalModel, request: Plan, reward: Reward, count: int, max_tokens: int
) -> list[Sample]:
    """Plans drawn from the model. One without a reward is left out."""
    drawn = draft(model, planning_prompt(request), count, max_tokens, lambda logits, _: sample(logits))
    rewards = reward([request.with_steps(steps_of(model.text(tokens))) for tokens in drawn])
    return [Sample(tokens, value) for tokens, value in zip(drawn, rewards, strict=True) if value is not None]


def customization_losses(
    model: LocalModel, request: Plan, samples: Sequence[Sample]
) -> Iterator[torch.Tensor]:
    """Terms whose summed gradient estimates that of minus the expected reward (REINFORCE).

    Each sample's baseline is the mean reward of the others. A term holds its sample's activations until it is
    propagated back, so do that before taking the next.
    """
    rewards = [one.reward for one in samples]
    if len(set(rewards)) < 2:
        return
    prompt, mean = planning_prompt(request), fmean(rewards)
    for tokens, reward in samples:
        weight = (reward - mean) / (len(samples) - 1)
        yield -weight * model.log_probabilities(prompt, tokens).sum()
