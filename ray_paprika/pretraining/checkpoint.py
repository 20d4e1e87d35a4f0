"""All that pretraining needs to go on after an epoch, in one file that is replaced whole."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ray_paprika.store import storage


@dataclass
class Record:
    history: list[dict[str, float]] = field(default_factory=list)  # one entry per epoch
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(path: str, model: nn.Module, optimizer: torch.optim.Optimizer, record: Record) -> None:
    tensors: dict[str, Tensor] = {f"model/{name}": value for name, value in model.named_parameters()}
    tensors |= {f"best/{name}": value for name, value in record.best_weights.items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    notes = json.dumps([record.history, record.best_epoch]).encode()
    tensors["record/json"] = torch.frombuffer(bytearray(notes), dtype=torch.uint8)
    storage.write_bytes(
        path, safetensors.torch.save({k: v.detach().contiguous() for k, v in tensors.items()})
    )


def load_checkpoint(path: str, model: nn.Module, optimizer: torch.optim.Optimizer) -> Record:
    if not storage.exists(path):
        return Record()
    groups: dict[str, Any] = defaultdict(dict)
    for key, value in safetensors.torch.load(storage.read_bytes(path)).items():
        group, _, name = key.partition("/")
        groups[group][name] = value
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(groups["model"][name])
    state = {int(group): values for group, values in groups.items() if group.isdigit()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    history, best_epoch = json.loads(groups["record"]["json"].numpy().tobytes())
    return Record(history, best_epoch, groups["best"])
