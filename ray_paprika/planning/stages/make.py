"""Plans on request: from articles and known plans, and rewritten by a trained planner if there is one."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ray_paprika import console
from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.encoders.video_encoders import load_encoder
from ray_paprika.errors import UserError, import_extra
from ray_paprika.pipeline.knowledge import local_device
from ray_paprika.pipeline.learnt import find_learnt
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pipeline.predictor import Predictor
from ray_paprika.planning.choosing import NoArticleFits, Search
from ray_paprika.planning.keywords import subject_words, unused_keywords
from ray_paprika.planning.library import Method, Step
from ray_paprika.planning.maker import Outline, PlanMaker
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.progress import past_and_remaining, progress_in, step_in_picture
from ray_paprika.planning.stages.data import known_plans
from ray_paprika.planning.stages.library import articles_of, configured_articles, open_maker, search_encoder
from ray_paprika.planning.stages.trained import TrainedPlanner
from ray_paprika.settings.schema import DEFAULT_ENCODER, Config
from ray_paprika.timelines.order import Order

if TYPE_CHECKING:
    from ray_paprika.planning.local_model import LocalModel


class Planning:
    """Loads what it needs once, for any number of plans."""

    def __init__(self, config: Config, planner: TrainedPlanner | None) -> None:
        self.config, self.planner = config, planner
        self.known = known_plans(config.plan.data) or (planner.known if planner else [])
        if not config.knowledge.articles and not self.known:
            raise UserError("There is nothing to plan from. Set knowledge.articles or plan.data.training.")

    def __call__(self, request: Plan, so_far: Any = None, whole: bool = False) -> dict[str, Any]:
        """`so_far` is a recording of the work: a file, or an array of features."""
        if so_far is None:
            maker = self.maker
            outline = self._outline(maker.search(request), whole)
        else:
            maker = self._maker_for_recordings
            outline = self._after_recording(maker.search(request, articles_only=True), so_far, whole)
        start = final = maker.tailor(outline)
        if self.planner:
            final = maker.with_drafts(start, self._drafts(start))
        title = start.peers[0].title if start.peers else None
        said = [title or "", *_texts(final.steps)]
        return request.model_dump(exclude={"model_labelled_by"}) | {
            "steps": _texts(final.remaining),
            "sources": [_source(step) for step in final.remaining],
            "past": _texts(final.past),
            "generic": _texts(start.remaining),
            "article": title,
            "left_out": start.peers[0].left_out if start.peers else 0,
            "planner": self.planner.folder if self.planner else None,
            "model": None if so_far is None else self.predictor.model,
            "unused_keywords": unused_keywords(request.keywords, _texts(final.steps)),
            "unmet_words": unused_keywords(subject_words(request.objective), said),
        }

    def _outline(self, search: Search, whole: bool) -> Outline:
        try:
            outline = self.maker.outline(search, whole)
        except NoArticleFits:
            if not self.planner:
                raise
            console.warn(f"No article fits {search.request.objective!r}, so the planner writes without one.")
            return Outline(search, [])
        if not (picture := search.request.image):
            return outline
        method, config = outline.peers[0], self.config
        encoder = load_encoder(config.encoder_name or DEFAULT_ENCODER, local_device(config))
        current = step_in_picture(method.steps, picture, encoder, config.corpus.segment_seconds)
        return _begun(search, method, set(), method.ranks[current])

    def _after_recording(self, search: Search, so_far: Any, whole: bool) -> Outline:
        """The recording chooses among the articles of the title that fits, and among their methods."""
        library = search.library
        _, asked = search.best(self.config.plan.article_threshold)
        timeline = self.predictor(so_far, task=asked.title)
        if timeline.warning:
            console.warn(f"the recording may not show {asked.title!r}. {timeline.warning}")
        entry = int(library.entry_of_row[timeline.checklist[0]["step_id"]])
        done, current = progress_in(timeline, int(library.bounds[entry]))
        methods = [library.whole(entry)] if whole else library.methods(entry)
        followed = max(
            (method for method in methods if not method.is_variations),
            key=lambda method: (len(done.intersection(method.ranks)), method is asked),
        )
        return _begun(search, followed, done, current)

    def _drafts(self, start: Outline) -> list[list[str]]:
        write_drafts = import_extra("ray_paprika.planning.planner", "planning").write_drafts
        # The planner was trained on whole plans, so it is shown the past steps too.
        request = start.search.request.model_copy(update={"generic": _texts(start.steps)})
        return write_drafts(request, self._model, self.config.plan.planner)

    @cached_property
    def _model(self) -> "LocalModel":
        from ray_paprika.planning.planner import load_planner

        assert self.planner
        return load_planner(self.planner.model, self.planner.folder, local_device(self.config))

    @cached_property
    def _encoder(self) -> TextEncoder:
        return search_encoder(self.config)

    @cached_property
    def maker(self) -> PlanMaker:
        """Unless preconditions were learnt, it needs no embeddings in the videos' space, which are dear."""
        config, pipeline = self.config, Pipeline(self.config)
        if config.knowledge.articles and (folder := find_learnt(pipeline).order):
            knowledge = pipeline.knowledge.build().load()
            order = Order.load(folder, knowledge)
            return open_maker(config, self._encoder, articles_of(knowledge), self.known, order)
        return open_maker(config, self._encoder, configured_articles(config), self.known)

    @cached_property
    def predictor(self) -> Predictor:
        unfinished = self.config.predict.model_copy(update={"unfinished": True})
        return Predictor(self.config.model_copy(update={"predict": unfinished}))

    @cached_property
    def _maker_for_recordings(self) -> PlanMaker:
        """Its steps have the predictor's numbers."""
        articles, order = articles_of(self.predictor.knowledge), self.predictor.guide.order
        return open_maker(self.config, self._encoder, articles, self.known, order)


def _begun(search: Search, method: Method, done: set[int], current: int | None) -> Outline:
    past, remaining = past_and_remaining(method, done, current)
    return Outline(search, [method], [*past, *remaining], len(past))


def _texts(steps: Sequence[Step]) -> list[str]:
    return [step.text for step in steps]


def _source(step: Step) -> dict[str, Any]:
    """All three are None for a step that the planner wrote."""
    title, plan_id = step.method.title, step.method.plan_id
    return {"article": title, "plan": plan_id, "step": None if title is None else step.rank + 1}
