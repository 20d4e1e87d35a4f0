"""The planner: a chat model and a LoRA adapter that turn a picture, an objective and keywords into steps."""

import tempfile
from pathlib import Path

import peft
import torch

from ray_paprika.errors import UserError
from ray_paprika.planning.drafting import draft, sample_best
from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.pictures import read_picture
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import Prompt, listed_steps
from ray_paprika.planning.stages.trained import ADAPTER_FILES
from ray_paprika.planning.steering import Steering
from ray_paprika.settings.planning import PlannerSettings
from ray_paprika.store import storage

# The linear layers of the language model; the vision tower and its projector stay frozen.
LORA_LAYERS = r"(?!.*(vision|connector|projector)).*\.(q|k|v|o|gate|up|down)_proj"
TEMPERATURE, TOP_TOKENS = 0.7, 20


def planning_prompt(request: Plan) -> Prompt:
    """Everything in a plan but its steps."""
    lines = [f"Objective: {request.objective}"]
    if request.generic:
        lines += ["Usual steps:", *request.generic]
    if request.keywords:
        lines += [f"Keywords: {', '.join(request.keywords)}"]
    lines += ["Write numbered steps that use every keyword."]
    return Prompt("\n".join(lines), [read_picture(request.image)] if request.image else [])


def prompt_form() -> str:
    """The prompt's wording, for fingerprints."""
    return planning_prompt(Plan(id="", objective="O", generic=["G", "G"], keywords=["K", "K"], steps=[])).text


def steps_of(reply: str) -> list[str]:
    """The reply's list; failing that, its sentences. Small models loop, so repeats are dropped."""
    sentences = [part.strip() for line in reply.splitlines() for part in line.split(". ")]
    return list(dict.fromkeys(listed_steps(reply) or filter(None, sentences)))


def add_lora(model: LocalModel, rank: int, seed: int) -> None:
    """Freeze the model and give it an adapter that, as yet, changes nothing."""
    torch.manual_seed(seed)
    config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=LORA_LAYERS)
    try:
        model.network = peft.get_peft_model(model.network, config).eval()
    except ValueError as error:
        raise UserError(f"{model.name!r} has no layers named like Llama's. Choose another model.") from error


def save_adapter(model: LocalModel, folder: str) -> None:
    """In PEFT's format. PEFT reads and writes only local folders, and `folder` may be in S3."""
    with tempfile.TemporaryDirectory() as local:
        model.network.save_pretrained(local, save_embedding_layers=False)
        for name in ADAPTER_FILES:
            storage.write_bytes(f"{folder}/{name}", Path(local, name).read_bytes())


def load_planner(base: str, adapter: str | None, device: str) -> LocalModel:
    """The base model, with the adapter in that folder merged into it."""
    model = LocalModel(base, device)
    if adapter:
        with tempfile.TemporaryDirectory() as local:
            for name in ADAPTER_FILES:
                Path(local, name).write_bytes(storage.read_bytes(f"{adapter}/{name}"))
            model.network = peft.PeftModel.from_pretrained(model.network, local).merge_and_unload()
    return model


def write_drafts(request: Plan, model: LocalModel, settings: PlannerSettings) -> list[list[str]]:
    """Several sampled rewritings of `request.generic`, or one greedy one. A request always gets the same."""
    steer = Steering(request, model.tokenizer, settings.steering)
    among = TOP_TOKENS if settings.drafts > 1 else 1

    def choose(logits: torch.Tensor, replies: list[list[int]]) -> torch.Tensor:
        return sample_best(steer(logits, replies), among, TEMPERATURE)

    torch.manual_seed(0)
    replies = draft(model, planning_prompt(request), settings.drafts, settings.max_tokens, choose)
    return [steps_of(model.text(tokens)) for tokens in replies]
