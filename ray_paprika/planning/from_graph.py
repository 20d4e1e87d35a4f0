"""A plan with no language model: the article that fits the objective, from the current step to the end."""

from collections.abc import Sequence

import numpy as np

from ray_paprika.encoders.video_encoders import VideoEncoder
from ray_paprika.errors import UserError, listing
from ray_paprika.planning.keywords import keyword_coverage
from ray_paprika.planning.pictures import latest_frames
from ray_paprika.planning.plans import Plan
from ray_paprika.readers.articles import Article

# What using every keyword adds to a title's cosine: enough to choose among like articles, and no more.
KEYWORD_BONUS = 0.2


class NoArticleFits(UserError):
    pass


def choose_article(
    request: Plan, articles: Sequence[Article], cosines: np.ndarray, threshold: float
) -> Article:
    """`cosines` are those of the articles' titles with the objective."""
    fitting = np.flatnonzero(cosines >= threshold).tolist()
    if not fitting:
        nearest = [f"{articles[row].title} ({cosines[row]:.2f})" for row in np.argsort(-cosines)[:3]]
        raise NoArticleFits(
            f"No article fits {request.objective!r}. The nearest are:{listing(nearest)}\n"
            f"Reword the objective, add an article, or lower plan.article_threshold from {threshold}."
        )

    def fit(row: int) -> float:
        coverage = keyword_coverage(request.keywords, articles[row].steps) if request.keywords else 0.0
        return cosines[row] + KEYWORD_BONUS * coverage

    return articles[max(fitting, key=fit)]


def current_step(steps: Sequence[str], picture_or_clip: str, encoder: VideoEncoder, seconds: float) -> int:
    """The step that looks most like the picture, or like the end of the clip."""
    frames = latest_frames(
        picture_or_clip, seconds, encoder.frames, encoder.size, getattr(encoder, "crop", True)
    )
    return int(np.argmax(encoder.encode_text(steps) @ encoder.encode_video(frames[None])[0]))
