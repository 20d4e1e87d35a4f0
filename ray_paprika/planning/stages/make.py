"""One plan for one request: from an article, and rewritten by a trained planner if there is one."""

from typing import Any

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
from ray_paprika.store.artifacts import Artifact

LATEST = "planner/latest.json"


def trained_planner(config: Config) -> Artifact | None:
    folder, latest = config.plan.trained, f"{config.output}/{LATEST}"
    if not folder and storage.exists(latest):
        folder = f"{config.output}/planner/{storage.read_json(latest)['fingerprint']}"
    if folder and not all(storage.exists(f"{folder}/{name}") for name in ("manifest.json", *ADAPTER_FILES)):
        raise UserError(f"{folder} holds no planner. Set plan.trained to a folder that `plan train` printed.")
    return Artifact(folder) if folder else None


def make_plan(config: Config, request: Plan, planner: Artifact | None) -> dict[str, Any]:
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
        model = load_planner(planner.manifest["model"], planner.folder, device)
        plan = write_plan(plan, model, config.plan.planner, TextEncoder(config.plan.search_encoder, device))
    return plan.model_dump(exclude={"model_labelled_by"}) | {
        "article": article and article.title,
        "planner": planner and planner.folder,
        "unused_keywords": unused_keywords(plan.keywords, plan.steps),
    }


def _find_article(config: Config, request: Plan, planner: Artifact | None) -> Article:
    """Among the articles and the generic plans that the planner was trained with."""
    settings, knowledge = config.plan, config.knowledge
    articles = [Article(*entry) for entry in planner.manifest["generic"].items()] if planner else []
    articles += read_articles(knowledge.articles, knowledge.titles) if knowledge.articles else []
    if not articles:
        raise NoArticleFits("There are no articles. Set knowledge.articles, or train a planner.")
    encoder, titles = TextEncoder(settings.search_encoder), [article.title for article in articles]
    artifact = Artifact.of(config.output, "plan_titles", settings.search_encoder, titles)

    def make() -> dict[str, Any]:
        storage.write_arrays(artifact / "vectors.safetensors", {"titles": encoder(titles)})
        return {}

    vectors = storage.read_arrays(artifact.build(make) / "vectors.safetensors")["titles"]
    return choose_article(
        request, articles, vectors @ encoder([request.objective])[0], settings.article_threshold
    )
