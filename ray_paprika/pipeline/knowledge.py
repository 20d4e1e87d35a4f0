"""Articles → steps, their embeddings and their nodes."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.nodes import merge_readable_steps, refuse_swollen_nodes
from ray_paprika.readers.array_files import load_arrays
from ray_paprika.readers.arrays import main_array, read_step_vectors
from ray_paprika.readers.articles import Article, Survey, survey_articles
from ray_paprika.readers.articles.rows import articles_by_row
from ray_paprika.readers.features import require_one_encoder
from ray_paprika.runtime import session
from ray_paprika.runtime.parallel import run_here
from ray_paprika.runtime.streaming import run_actors
from ray_paprika.settings.schema import DEFAULT_ENCODER, Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage

EMBEDDING_BATCH = 256
ON_CLUSTER_FROM = 2048  # steps; a cluster's head is often small, and has no GPU
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def configured_survey(config: Config) -> Survey:
    settings = config.knowledge
    if not settings.articles:
        raise UserError("Set knowledge.articles to your how-to articles.")
    if not settings.embeddings and not config.encoder_name and config.corpus.features:
        raise UserError(
            "The steps need embeddings in the features' space. Set knowledge.embeddings to a file of them, "
            "or encoder.name to the encoder that made the features."
        )
    survey = survey_articles(settings.articles, settings.titles)
    survey.warn()
    return survey


class KnowledgeManifest(BaseModel):
    steps: int
    nodes: int
    width: int
    encoder: str | None


@dataclass(frozen=True, eq=False)
class KnowledgeStage(Stage[KnowledgeManifest]):
    name = "knowledge"
    version = 2

    def settings(self) -> dict[str, Any]:
        files, graph = self.config.knowledge, self.config.graph
        return {
            "knowledge.articles": storage.content_hash(files.articles),
            "name of the articles' file": (files.articles or "").rpartition("/")[2],  # it may be a title
            "knowledge.titles": storage.content_hash(files.titles),
            "knowledge.embeddings": storage.content_hash(files.embeddings),
            "knowledge.dedup_embeddings": storage.content_hash(files.dedup_embeddings),
            "knowledge.file_order": files.file_order,
            "knowledge.text_model": files.text_model,
            "encoder.name": self.config.encoder_name,
            "graph.merge_distance": graph.merge_distance,
            "graph.linkage": graph.linkage,
            "graph.max_node_steps": graph.max_node_steps,
        }

    def work(self) -> KnowledgeManifest:
        knowledge, encoder = make_knowledge(self.config)
        knowledge.save(self.folder)
        articles = len(knowledge.article_bounds) - 1
        steps, width = knowledge.embeddings.shape
        console.say(f"Articles: {articles:,}, with {steps:,} steps in {knowledge.nodes:,} nodes")
        return KnowledgeManifest(steps=steps, nodes=knowledge.nodes, width=width, encoder=encoder)

    def load(self) -> Knowledge:
        return Knowledge.load(self.folder)

    @cached_property
    def width_source(self) -> int | str | None:
        """The embeddings' width, or the encoder that will give it. Embeds nothing."""
        if not (path := self.config.knowledge.embeddings):
            return self.config.encoder_name
        try:
            return int(main_array(load_arrays(path), "embeddings").shape[-1])
        except ValueError:
            return None  # building the stage says what is wrong


def make_knowledge(config: Config, survey: Survey | None = None) -> tuple[Knowledge, str | None]:
    """The steps, and the encoder of their embeddings if it is known."""
    settings, survey = config.knowledge, survey or configured_survey(config)
    articles = articles_by_row(survey, settings.embeddings or settings.dedup_embeddings, settings.file_order)
    headlines = [step for article in articles for step in article.steps]
    encoder = config.encoder_name
    if settings.embeddings:
        embeddings, recorded = read_step_vectors(settings.embeddings, len(headlines))
        require_one_encoder([(recorded, settings.embeddings), (encoder, "the setting encoder.name")])
        encoder = encoder or recorded
    else:
        encoder = encoder or DEFAULT_ENCODER
        embeddings = _embed(config, encoder, headlines, for_video=True)
    if settings.dedup_embeddings or not settings.embeddings:
        wording = sentence_embeddings(config, headlines)
    else:
        wording = embeddings
    unreadable = np.zeros(len(headlines), bool)
    if not settings.embeddings and not settings.dedup_embeddings:
        unreadable = _unreadable_steps(settings.text_model, articles)
    graph = config.graph
    node_of_step = merge_readable_steps(wording, headlines, unreadable, graph.merge_distance, graph.linkage)
    refuse_swollen_nodes(node_of_step, headlines, graph.max_node_steps)
    article_of_step = np.repeat(np.arange(len(articles), dtype=np.int32), [len(a.steps) for a in articles])
    titles = [articles[index].title for index in article_of_step]
    return Knowledge(headlines, titles, article_of_step, node_of_step, embeddings), encoder


def _unreadable_steps(model: str, articles: list[Article]) -> np.ndarray:
    from ray_paprika.encoders.languages import Languages

    languages = Languages(model)
    flags = [languages.unreadable(article.steps) for article in articles]
    unreadable = np.concatenate(flags)
    if unreadable.any():
        example = next(article.title for article, steps in zip(articles, flags, strict=True) if any(steps))
        console.warn(
            f"{model} does not seem to read the language of {unreadable.sum():,} step(s), as in {example!r}. "
            "They merge only with steps in the same words. To merge them by meaning, set "
            f"knowledge.text_model to a model of that language, such as {MULTILINGUAL_MODEL}."
        )
    return unreadable


def sentence_embeddings(config: Config, headlines: list[str]) -> np.ndarray:
    if config.knowledge.dedup_embeddings:
        return read_step_vectors(config.knowledge.dedup_embeddings, len(headlines))[0]
    return _embed(config, config.knowledge.text_model, headlines, for_video=False)


def local_device(config: Config) -> str:
    """The device for an encoder that runs in the driver."""
    import torch

    return "cuda" if torch.cuda.is_available() and config.resources.actor_device != "cpu" else "cpu"


def _embed(config: Config, model: str, headlines: list[str], for_video: bool) -> np.ndarray:
    stage = EmbeddingsStage(config, model, for_video, headlines).build()
    return storage.read_arrays(stage / "vectors.safetensors")["steps"]


class EmbeddingsManifest(BaseModel):
    model: str


@dataclass(frozen=True, eq=False)
class EmbeddingsStage(Stage[EmbeddingsManifest]):
    """A stage of its own, so that trying another merge distance does not embed the steps again."""

    name = "step_embeddings"
    version = 1

    model: str
    for_video: bool
    headlines: list[str]

    def settings(self) -> dict[str, Any]:
        return {"model": self.model, "for_video": self.for_video, "steps": fingerprint(self.headlines)}

    def work(self) -> EmbeddingsManifest:
        distinct = sorted(set(self.headlines), key=lambda text: (len(text), text))
        starts = range(0, len(distinct), EMBEDDING_BATCH)
        jobs = [(start, distinct[start : start + EMBEDDING_BATCH]) for start in starts]
        title = f"Embedding steps with {self.model}"
        make_worker = partial(_Embedder, self.model, self.for_video)
        if session.has_cluster() and len(distinct) >= ON_CLUSTER_FROM:
            embedded = run_actors(self.config, title, jobs, make_worker)
        else:
            embedded = run_here(title, jobs, make_worker(local_device(self.config)))
        parts = [vectors for _, vectors in sorted(embedded, key=lambda part: part[0])]
        row_of = {text: row for row, text in enumerate(distinct)}
        vectors = np.concatenate(parts)[[row_of[text] for text in self.headlines]]
        storage.write_arrays(self / "vectors.safetensors", {"steps": vectors})
        return EmbeddingsManifest(model=self.model)


class _Embedder:
    def __init__(self, model: str, for_video: bool, device: str) -> None:
        from ray_paprika.encoders.text_encoder import TextEncoder
        from ray_paprika.encoders.video_encoders import load_encoder

        self.embed = load_encoder(model, device).encode_text if for_video else TextEncoder(model, device)

    def __call__(self, job: tuple[int, list[str]]) -> tuple[int, np.ndarray]:
        start, texts = job
        return start, np.asarray(self.embed(texts), np.float32)
