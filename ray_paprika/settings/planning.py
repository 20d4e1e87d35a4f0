"""Settings of `paprika plan`."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ray_paprika.settings.base import InputPath, Section

SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
Cosine = Annotated[float, Field(ge=-1, le=1)]


class ChatSettings(Section):
    """A teacher or a judge: a transformers model run here, or one served at `endpoint`."""

    model: str
    endpoint: str | None = None  # OpenAI-compatible, such as http://127.0.0.1:8000/v1
    key_variable: str = "OPENAI_API_KEY"  # the environment variable that holds the endpoint's key
    pictures: bool = True  # false for a model that reads only text
    max_tokens: PositiveInt = 256
    concurrency: PositiveInt = 8  # requests in flight to an endpoint, per worker
    patience_seconds: NonNegativeFloat = 300  # how long a request waits out an endpoint's rate limit

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that replies depend on."""
        return self.model_dump(exclude={"key_variable", "concurrency", "patience_seconds"})

    @model_validator(mode="after")
    def _hold_no_key(self) -> Self:
        """Settings are logged."""
        if self.endpoint and (set(self.endpoint) & set("@?") or not self.endpoint.startswith("http")):
            raise ValueError("endpoint must be an http(s) URL without a password or a query")
        if not (self.key_variable.isidentifier() and self.key_variable.isupper()):
            raise ValueError("key_variable names an environment variable, in capitals; put the key there")
        return self


class ScoreSettings(Section):
    encoder: str = "sentence-transformers/all-mpnet-base-v2"
    gap: NonNegativeFloat = 0.1  # the paper's delta
    matcher: Literal["embedding", "judge"] = "embedding"
    match_threshold: Cosine = 0.6  # below it, a predicted step is none of the reference's


class PlannerSettings(Section):
    model: str = SMALL_MODEL  # the paper's is llava-hf/llava-v1.6-mistral-7b-hf
    lora_rank: PositiveInt = 16
    epochs: PositiveFloat = 1.0
    batch_size: PositiveInt = 4  # plans per update, over all workers
    learning_rate: PositiveFloat = 1e-3
    customization: NonNegativeFloat = 5e-3  # the paper's lambda
    samples: Annotated[int, Field(ge=2)] = 4  # plans drawn per update for the customization loss
    max_tokens: PositiveInt = 160
    steering: NonNegativeFloat = 2.0  # logits added to unused keywords, and taken from an early stop
    drafts: PositiveInt = 8  # sampled per plan and merged; 1 is plain greedy decoding
    workers: PositiveInt = 1

    def updates(self, plans: int) -> int:
        return math.ceil(self.epochs * plans / self.batch_size)


class PlanData(Section):
    """Known plans: `youcook2`, else `training`. Without them the planner learns pseudo labels."""

    youcook2: InputPath | None = None
    keywords: PositiveInt = 10  # at most, per YouCook2 video
    training: InputPath | None = None
    validation: InputPath | None = None
    held_out: PositiveInt = 48  # training plans that sweeps choose on; a fifth at most
    max_training: PositiveInt | None = None
    max_validation: NonNegativeInt | None = None
    split_seed: NonNegativeInt = 0


class PlanSettings(Section):
    data: PlanData = PlanData()
    score: ScoreSettings = ScoreSettings()
    planner: PlannerSettings = PlannerSettings()
    teacher: ChatSettings | None = None
    judge: ChatSettings | None = None
    subtitles: InputPath | None = None  # of the benchmarks' videos, if corpus.subtitles lacks them
    frames: PositiveInt = 6  # of a video, shown to the teacher and the judge
    trained: InputPath | None = None  # a planner that `plan make` is to use
    search_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"  # finds articles, and compares their steps
    article_threshold: Cosine = 0.6  # below it, an article's title does not fit the objective

    @model_validator(mode="after")
    def _matcher_has_a_judge(self) -> Self:
        if self.score.matcher == "judge" and not self.judge:
            raise ValueError("plan.score.matcher=judge needs plan.judge.model")
        return self
