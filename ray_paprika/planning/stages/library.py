"""The configured articles and some known plans → a `PlanMaker`. Needs no Ray."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.pipeline.knowledge import local_device
from ray_paprika.planning.alignment import Encoder
from ray_paprika.planning.library import Library, texts_to_embed
from ray_paprika.planning.maker import PlanMaker
from ray_paprika.planning.plans import Plan
from ray_paprika.readers.articles import Article, read_articles
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage
from ray_paprika.timelines.order import Order

TEXTS_AT_ONCE = 1024


def search_encoder(config: Config) -> TextEncoder:
    return TextEncoder(config.plan.search_encoder, local_device(config))


def open_maker(
    config: Config,
    encoder: Encoder,
    articles: Sequence[Article],
    known: Sequence[Plan],
    order: Order | None = None,
) -> PlanMaker:
    texts = texts_to_embed(articles, known)
    stage = VectorsStage(config, encoder, texts).build()
    vectors = storage.read_arrays(stage / "vectors.safetensors")["texts"]
    library = Library(articles, known, dict(zip(texts, vectors, strict=True)), order)
    return PlanMaker(library, encoder, config.plan)


def configured_articles(config: Config) -> list[Article]:
    settings = config.knowledge
    return read_articles(settings.articles, settings.titles) if settings.articles else []


def articles_of(knowledge: Knowledge) -> list[Article]:
    """Numbered as the learnt preconditions and the timelines number them."""
    starts, stops = knowledge.article_bounds[:-1], knowledge.article_bounds[1:]
    return [
        Article(knowledge.titles[start], knowledge.headlines[start:stop])
        for start, stop in zip(starts, stops, strict=True)
    ]


class VectorsManifest(BaseModel):
    texts: int


@dataclass(frozen=True, eq=False)
class VectorsStage(Stage[VectorsManifest]):
    name = "plan_vectors"
    version = 1

    encoder: Encoder
    texts: list[str]

    def settings(self) -> dict[str, Any]:
        return {"plan.search_encoder": self.config.plan.search_encoder, "texts": fingerprint(self.texts)}

    def work(self) -> VectorsManifest:
        parts = []
        with console.progress("Embedding titles and steps", len(self.texts)) as update:
            for start in range(0, len(self.texts), TEXTS_AT_ONCE):
                parts.append(self.encoder(self.texts[start : start + TEXTS_AT_ONCE]))
                update(start + len(parts[-1]))
        storage.write_arrays(self / "vectors.safetensors", {"texts": np.concatenate(parts)})
        return VectorsManifest(texts=len(self.texts))
