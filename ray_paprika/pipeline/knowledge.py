"""Articles → steps, their embeddings and their nodes. Needs no Ray."""

from typing import Any

import numpy as np

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.nodes import merge_steps, refuse_swollen_nodes
from ray_paprika.readers.arrays import read_step_vectors
from ray_paprika.readers.articles import Article, read_articles
from ray_paprika.readers.features import require_one_encoder
from ray_paprika.settings.schema import DEFAULT_ENCODER, Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

EMBEDDING_BATCH = 256


def configured_articles(config: Config) -> list[Article]:
    settings = config.knowledge
    if not settings.articles:
        raise UserError("Set knowledge.articles to your how-to articles.")
    if not settings.embeddings and not config.encoder_name and config.corpus.features:
        raise UserError(
            "The steps need embeddings in the features' space. Set knowledge.embeddings to a file of them, "
            "or encoder.name to the encoder that made the features."
        )
    return read_articles(settings.articles, settings.titles)


def build_knowledge(config: Config) -> Artifact:
    settings, graph = config.knowledge, config.graph
    files = settings.articles, settings.titles, settings.embeddings, settings.dedup_embeddings
    recipe = [*map(storage.content_hash, files), graph.merge_distance, graph.linkage, graph.max_node_steps]
    # A single file of text takes its title from its name.
    recipe += [config.encoder_name, settings.text_model, (settings.articles or "").rpartition("/")[2]]
    artifact = Artifact.of(config.output, "knowledge", recipe)
    return artifact.build(lambda: _build(config, artifact))


def _build(config: Config, artifact: Artifact) -> dict[str, Any]:
    knowledge, encoder = make_knowledge(config)
    knowledge.save(artifact.folder)
    steps, width = knowledge.embeddings.shape
    console.say(
        f"Articles: {len(knowledge.article_bounds) - 1:,}, with {steps:,} steps in {knowledge.nodes:,} nodes"
    )
    return {"steps": steps, "nodes": knowledge.nodes, "width": width, "encoder": encoder}


def make_knowledge(config: Config) -> tuple[Knowledge, str | None]:
    """The steps, and the encoder of their embeddings if it is known."""
    settings, articles = config.knowledge, configured_articles(config)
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
    node_of_step = merge_steps(wording, config.graph.merge_distance, config.graph.linkage)
    refuse_swollen_nodes(node_of_step, headlines, config.graph.max_node_steps)
    article_of_step = np.repeat(np.arange(len(articles), dtype=np.int32), [len(a.steps) for a in articles])
    titles = [articles[index].title for index in article_of_step]
    return Knowledge(headlines, titles, article_of_step, node_of_step, embeddings), encoder


def sentence_embeddings(config: Config, headlines: list[str]) -> np.ndarray:
    if config.knowledge.dedup_embeddings:
        return read_step_vectors(config.knowledge.dedup_embeddings, len(headlines))[0]
    return _embed(config, config.knowledge.text_model, headlines, for_video=False)


def local_device(config: Config) -> str:
    """The device for an encoder that runs in the driver."""
    import torch

    return "cuda" if torch.cuda.is_available() and config.resources.actor_device != "cpu" else "cpu"


def _embed(config: Config, model: str, headlines: list[str], for_video: bool) -> np.ndarray:
    """A stage of its own, so that trying another merge distance does not embed the steps again."""
    artifact = Artifact.of(config.output, "step_embeddings", model, for_video, headlines)

    def make() -> dict[str, Any]:
        from ray_paprika.encoders.text_encoder import TextEncoder
        from ray_paprika.encoders.video_encoders import load_encoder

        device = local_device(config)
        embed = load_encoder(model, device).encode_text if for_video else TextEncoder(model, device)
        distinct, parts = sorted(set(headlines), key=lambda text: (len(text), text)), []
        with console.progress(f"Embedding steps with {model}", len(distinct)) as update:
            for start in range(0, len(distinct), EMBEDDING_BATCH):
                parts.append(np.asarray(embed(distinct[start : start + EMBEDDING_BATCH]), np.float32))
                update(start + len(parts[-1]))
        row_of = {text: row for row, text in enumerate(distinct)}
        vectors = np.concatenate(parts)[[row_of[text] for text in headlines]]
        storage.write_arrays(artifact / "vectors.safetensors", {"steps": vectors})
        return {"model": model}

    return storage.read_arrays(artifact.build(make) / "vectors.safetensors")["steps"]
