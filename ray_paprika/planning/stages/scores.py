"""Scoring plans with the configured encoder and judge. Needs no Ray."""

from collections.abc import Sequence
from typing import Any

from ray_paprika import console
from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.pipeline.knowledge import local_device
from ray_paprika.planning.alignment import StepSimilarity
from ray_paprika.planning.chat import CachedChat
from ray_paprika.planning.judge import MATCHING, RELEVANCE
from ray_paprika.planning.metrics import Pair, score_pairs, summarise
from ray_paprika.settings.planning import ChatSettings
from ray_paprika.settings.schema import Config
from ray_paprika.store.fingerprints import fingerprint


def open_chat(config: Config, settings: ChatSettings, device: str) -> CachedChat:
    return CachedChat(settings, f"{config.output}/plan_replies", device)


def scoring_settings(config: Config) -> dict[str, Any]:
    """All that `score_plans` depends on."""
    judge = config.plan.judge
    return {
        "plan.score": config.plan.score,
        "plan.judge": judge and judge.identity,
        "the judge's prompts": judge and fingerprint([RELEVANCE, MATCHING]),
    }


def score_plans(config: Config, pairs: Sequence[Pair]) -> tuple[dict[str, float], StepSimilarity]:
    """The summary, and the cosines behind it."""
    settings = config.plan
    steps = (plan.steps for pair in pairs for plan in pair)
    device = local_device(config)
    similarity = StepSimilarity(steps, TextEncoder(settings.score.encoder, device))
    judge = open_chat(config, settings.judge, device) if settings.judge else None
    rows = score_pairs(pairs, similarity, settings.score, judge)
    if judge and (cut := judge.unusable["cut"]):
        console.warn(
            f"{cut:,} of the judge's replies were cut off and not used. Raise plan.judge.max_tokens."
        )
    return summarise(rows), similarity
