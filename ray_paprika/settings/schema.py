"""Every setting. The values here are the `default` preset; `PAPER` lists where the paper differs."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ray_paprika.credentials import without_credentials
from ray_paprika.settings.base import InputPath, Section
from ray_paprika.settings.planning import PlanSettings

Head = Literal["mlp", "transformer"]
Device = Literal["auto", "cpu", "cuda"]
Share = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1, le=100)]
# Lets `key=a,b` stand for `key=[a,b]`.
COMMA_LIST = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
EARLIER_ENCODER = "microsoft/xclip-base-patch32"  # the default of 0.1.0


class Knowledge(Section):
    articles: InputPath | None = None
    titles: InputPath | None = None
    embeddings: InputPath | None = None
    trust_embeddings: bool = False
    dedup_embeddings: InputPath | None = None
    file_order: Literal["characters", "natural"] | None = None
    text_model: str = "sentence-transformers/all-mpnet-base-v2"


class Encoder(Section):
    name: str | None = None
    batch_size: PositiveInt = 4


class VideoSource(Section):
    features: InputPath | None = None
    video_folder: InputPath | None = None
    segment_seconds: float = Field(default=9.6, ge=0.1)
    row_seconds: PositiveFloat | None = None

    @property
    def folder(self) -> str | None:
        return self.features or self.video_folder

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.features and self.video_folder:
            raise ValueError("set either features or video_folder, not both")
        return self


class AnnotatedSource(VideoSource):
    annotations: InputPath | None = None
    annotation_fps: PositiveFloat | None = None
    trust_times: bool = False


class Corpus(AnnotatedSource):
    tasks: InputPath | None = None
    task_names: InputPath | None = None
    annotations: InputPath | None = None
    subtitles: InputPath | None = None
    subtitle_language: str = "en"
    videos: Annotated[list[str], COMMA_LIST] | None = None
    skip_unreadable: bool = False
    shard_segments: PositiveInt = 12_000


class Benchmark(AnnotatedSource):
    format: Literal["coin", "crosstask", "table", "label_studio"] = "table"
    annotations: InputPath
    validation_share: Share = 0.15
    test_share: Share = 0.2
    split_seed: int = 0


class Graph(Section):
    merge_distance: float = Field(default=0.09, ge=0, le=2)
    linkage: Literal["single", "average", "complete"] = "single"
    max_node_steps: PositiveInt | None = None
    match_threshold: PositiveFloat = 10
    matches_per_segment: PositiveFloat | None = 3
    min_transition: float = Field(default=1000, ge=1)
    background_score: float | None = None


class Labels(Section):
    source: Literal["decoded", "matched"] = "decoded"
    hops: Count = 1
    nodes: Count = 3
    steps: Count = 3
    tasks: Count = 3
    task_nodes: Count = 3
    first_hop: Count = 5
    later_hops: Count = 3


class Pretrain(Section):
    objectives: Annotated[list[str], COMMA_LIST, Field(min_length=1)] = [
        "vnm",
        "next",
        "vtm",
        "tcl_wikihow",
        "nrl",
    ]
    weights: dict[str, NonNegativeFloat] = {}
    adapter: str = "beliefs"
    hidden: PositiveInt = 192
    bottleneck: PositiveInt = 128
    heads: Literal["small", "paper"] = "small"
    head_width: PositiveInt = 128
    epochs: NonNegativeFloat | None = None  # by default, the size of the corpus decides
    batch_size: PositiveInt = 768
    optimizer: Literal["adamw", "adam"] = "adamw"
    schedule: Literal["cycle", "constant"] = "cycle"
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.05
    keep: Literal["last", "best"] = "last"
    start_competes: bool = False
    probe: bool = False
    workers: PositiveInt = 1
    start_from: InputPath | None = None
    checkpoint: InputPath | None = None

    @property
    def keeps_best(self) -> bool:
        return self.keep == "best" or self.start_competes

    @model_validator(mode="after")
    def _one_given_adapter(self) -> Self:
        if self.start_from and self.checkpoint:
            raise ValueError("set either start_from, to train an adapter further, or checkpoint")
        return self


class Evaluate(Section):
    tasks: Annotated[list[str], COMMA_LIST, Field(min_length=1)] = [
        "task_recognition",
        "step_recognition",
        "step_forecasting",
    ]
    heads: Annotated[list[Head], COMMA_LIST, Field(min_length=1)] = list(get_args(Head))
    transfer: Literal["none", "articles", "graph"] = "none"
    standardize: bool = True
    epochs: PositiveInt = 40
    patience: PositiveInt = 10
    batch_size: PositiveInt = 64
    mlp_learning_rate: PositiveFloat = 1e-3
    transformer_learning_rate: PositiveFloat = 3e-4
    weight_decay: NonNegativeFloat = 1e-3
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    attention_heads: PositiveInt = 8
    feedforward: PositiveInt = 1024
    task_hidden: PositiveInt = 128
    step_hidden: PositiveInt = 768


class Predict(Section):
    tasks: InputPath | None = None
    unfinished: bool = False
    min_fit: float = 0.97
    min_chance_done: float = Field(default=0.5, ge=0, le=1)
    sure_chance_done: float = Field(default=0.93, ge=0, le=1)
    pictures: NonNegativeInt = 100


class Tracking(Section):
    uri: Annotated[str, PlainSerializer(without_credentials)] | None = Field(default=None, repr=False)
    experiment: str = "paprika"


class Resources(Section):
    """How the work is run. No result is recomputed when these change."""

    cpus: PositiveInt | None = None
    actors: PositiveInt | None = None
    actor_device: Device = "auto"
    train_device: Device = "auto"
    per_gpu: PositiveInt | None = None
    block_segments: PositiveInt = 1536
    bf16_matching: bool = True
    cache_gb: NonNegativeFloat = 4
    checkpoint_seconds: NonNegativeFloat = 120
    cuda_graph: bool = True
    compile: bool = False
    autoscaling: bool = False


class Config(Section):
    output: InputPath = Field(default="paprika-output", validate_default=True)
    preset: Literal["default", "paper"] = "default"
    seed: int = Field(default=0, ge=0, lt=2**32)
    knowledge: Knowledge = Knowledge()
    encoder: Encoder = Encoder()
    corpus: Corpus = Corpus()
    benchmarks: dict[Annotated[str, Field(pattern=r"^\w[\w\- ]*$")], Benchmark] = {}
    graph: Graph = Graph()
    labels: Labels = Labels()
    pretrain: Pretrain = Pretrain()
    evaluate: Evaluate = Evaluate()
    predict: Predict = Predict()
    plan: PlanSettings = PlanSettings()
    tracking: Tracking = Tracking()
    resources: Resources = Resources()

    @property
    def encoder_name(self) -> str | None:
        """The video encoder, or None where the user brings both features and step embeddings."""
        extracts = any(source.video_folder for source in [self.corpus, *self.benchmarks.values()])
        return self.encoder.name or (DEFAULT_ENCODER if extracts else None)


PAPER: dict[str, Any] = {
    "graph": {"matches_per_segment": None},
    "labels": {"source": "matched"},
    "pretrain": {
        "objectives": ["vnm", "vtm", "tcl_wikihow", "nrl"],
        "adapter": "paper",
        "heads": "paper",
        "epochs": 300,
        "batch_size": 256,
        "optimizer": "adam",
        "schedule": "constant",
        "learning_rate": 1e-4,
        "weight_decay": 0,
        "keep": "best",
    },
    "evaluate": {
        "standardize": False,
        "label_smoothing": 0,
        "epochs": 1000,
        "patience": 50,
        "batch_size": 16,
        "mlp_learning_rate": 1e-4,
        "transformer_learning_rate": 1e-4,
    },
}
