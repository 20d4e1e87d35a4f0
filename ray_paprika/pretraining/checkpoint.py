"""All that pretraining needs to go on, as the bytes of one safetensors file."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

History = list[dict[str, float]]


@dataclass
class Record:
    update: int = 0  # how many are done
    history: History = field(default_factory=list)
    kept_update: int = 0
    kept_weights: dict[str, Tensor] = field(default_factory=dict)  # empty unless the best are kept


def save_checkpoint(model: nn.Module, optimizer: torch.optim.Optimizer, record: Record) -> bytes:
    tensors: dict[str, Tensor] = {f"model/{name}": value for name, value in model.named_parameters()}
    tensors |= {f"kept/{name}": value for name, value in record.kept_weights.items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    notes = json.dumps([record.update, record.history, record.kept_update]).encode()
    tensors["record/json"] = torch.frombuffer(bytearray(notes), dtype=torch.uint8)
    return safetensors.torch.save({name: value.detach().contiguous() for name, value in tensors.items()})


def load_checkpoint(data: bytes, model: nn.Module, optimizer: torch.optim.Optimizer) -> Record:
    groups: dict[str, Any] = defaultdict(dict)
    for key, value in safetensors.torch.load(data).items():
        group, _, name = key.partition("/")
        groups[group][name] = value
    model.load_state_dict(groups["model"], strict=False)
    state = {int(group): values for group, values in groups.items() if group.isdigit()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    update, history, kept_update = json.loads(groups["record"]["json"].numpy().tobytes())
    return Record(update, history, kept_update, groups["kept"])
