"""The planner's loss: cross-entropy, plus lambda times the customization loss."""

from collections.abc import Callable, Sequence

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
    return lambda plans: [rating and (rating - 1) / 4 for rating in rate_relevance(plans, judge)]


def cross_entropy(model: LocalModel, plan: Plan) -> torch.Tensor:
    """Per token of the plan's steps."""
    prompt = planning_prompt(plan)
    return -model.log_probabilities(prompt, model.reply_tokens(prompt, numbered(plan.steps))).mean()


def customization_loss(
    model: LocalModel, request: Plan, reward: Reward, samples: int, max_tokens: int
) -> tuple[torch.Tensor, list[float]]:
    """A loss whose gradient estimates that of minus the expected reward (REINFORCE), and the rewards seen.

    Each sample's baseline is the mean reward of the others. A sample without a reward is left out.
    """
    prompt = planning_prompt(request)
    drawn = draft(model, prompt, samples, max_tokens, lambda logits, _: sample(logits))
    given = reward([request.with_steps(steps_of(model.text(tokens))) for tokens in drawn])
    rated = [(tokens, value) for tokens, value in zip(drawn, given, strict=True) if value is not None]
    rewards = [value for _, value in rated]
    loss = torch.zeros((), device=model.network.device)
    if len(set(rewards)) > 1:
        mean = sum(rewards) / len(rewards)
        for tokens, value in rated:
            loss = loss - (value - mean) / (len(rewards) - 1) * model.log_probabilities(prompt, tokens).sum()
    return loss, rewards
