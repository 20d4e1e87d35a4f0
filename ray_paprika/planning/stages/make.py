"""One plan for one request: from an article, and rewritten by a trained planner if there is one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.encoders.video_encoders import load_encoder
from ray_paprika.errors import UserError
from ray_paprika.pipeline.knowledge import local_device
from ray_paprika.planning.from_graph import NoArticleFits, choose_article, current_step
from ray_paprika.planning.keywords import unused_keywords
from ray_paprika.planning.planner import ADAPTER_FILES, load_planner, write_plan
from ray_paprika.planning.plans import Plan
from ray_paprika.readers.articles import Article, read_articles
from ray_paprika.settings.schema import DEFAULT_ENCODER, Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage

LATEST = "planner/latest.json"


class TrainedPlanner(NamedTuple):
    folder: str
    model: str
    generic: dict[str, list[str]]


def trained_planner(config: Config) -> TrainedPlanner | None:
    folder, latest = config.plan.trained, f"{config.output}/{LATEST}"
    if not folder and storage.exists(latest):
        folder = f"{config.output}/planner/{storage.read_json(latest)['fingerprint']}"
    if not folder:
        return None
    if not all(storage.exists(f"{folder}/{name}") for name in ("manifest.json", *ADAPTER_FILES)):
        raise UserError(f"{folder} holds no planner. Set plan.trained to a folder that `plan train` printed.")
    manifest = storage.read_json(f"{folder}/manifest.json")
    return TrainedPlanner(folder, manifest["model"], manifest["generic"])


def make_plan(config: Config, request: Plan, planner: TrainedPlanner | None) -> dict[str, Any]:
    device = local_device(config)
    article, usual = None, []
    try:
        article = _find_article(config, request, planner)
        usual = [step for step in article.steps if step]
    except NoArticleFits:
        if not planner:
            raise
        console.warn(f"No article fits {request.objective!r}, so the planner writes without one.")
    if usual and request.image:
        encoder = load_encoder(config.encoder_name or DEFAULT_ENCODER, device)
        usual = usual[current_step(usual, request.image, encoder, config.corpus.segment_seconds) :]
    plan = request.model_copy(update={"generic": usual, "steps": usual})
    if planner:
        model = load_planner(planner.model, planner.folder, device)
        plan = write_plan(plan, model, config.plan.planner, TextEncoder(config.plan.search_encoder, device))
    return plan.model_dump(exclude={"model_labelled_by"}) | {
        "article": article and article.title,
        "planner": planner and planner.folder,
        "unused_keywords": unused_keywords(plan.keywords, plan.steps),
    }


def _find_article(config: Config, request: Plan, planner: TrainedPlanner | None) -> Article:
    """Among the articles and the generic plans that the planner was trained with."""
    settings, knowledge = config.plan, config.knowledge
    articles = [Article(*entry) for entry in planner.generic.items()] if planner else []
    articles += read_articles(knowledge.articles, knowledge.titles) if knowledge.articles else []
    if not articles:
        raise NoArticleFits("There are no articles. Set knowledge.articles, or train a planner.")
    encoder = TextEncoder(settings.search_encoder)
    titles = TitlesStage(config, encoder, [article.title for article in articles]).build()
    vectors = storage.read_arrays(titles / "vectors.safetensors")["titles"]
    return choose_article(
        request, articles, vectors @ encoder([request.objective])[0], settings.article_threshold
    )


class TitlesManifest(BaseModel):
    titles: int


@dataclass(frozen=True, eq=False)
class TitlesStage(Stage[TitlesManifest]):
    name = "plan_titles"
    version = 1

    encoder: TextEncoder
    titles: list[str]

    def settings(self) -> dict[str, Any]:
        return {"plan.search_encoder": self.config.plan.search_encoder, "titles": fingerprint(self.titles)}

    def work(self) -> TitlesManifest:
        storage.write_arrays(self / "vectors.safetensors", {"titles": self.encoder(self.titles)})
        return TitlesManifest(titles=len(self.titles))
