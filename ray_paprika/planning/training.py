"""The planner's training loop. It runs alone, or as one rank of a torch.distributed group."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import safetensors.torch
import torch
import torch.distributed as dist

from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.loss import Reward, cross_entropy, customization_losses, rated_samples
from ray_paprika.planning.plans import Plan
from ray_paprika.settings.planning import PlannerSettings
from ray_paprika.store import storage

STATE = "training_state.safetensors"
WARM_UP_SHARE = 0.05


class PlannerTraining:
    """Trains a model's LoRA weights. Neither the number of ranks nor a restart changes the result."""

    def __init__(
        self, model: LocalModel, plans: Sequence[Plan], reward: Reward, settings: PlannerSettings, seed: int
    ) -> None:
        self.model, self.plans, self.reward, self.settings, self.seed = model, plans, reward, settings, seed
        self.weights = {name: w for name, w in model.network.named_parameters() if w.requires_grad}
        self.optimizer = torch.optim.AdamW(self.weights.values(), weight_decay=0.0, fused=True)
        self.rank, self.ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        self.updates = settings.updates(len(plans))
        self.done = 0
        shuffle = np.random.default_rng(seed).permutation
        self.order = np.concatenate([shuffle(len(plans)) for _ in range(math.ceil(settings.epochs))])

    def run(self) -> Iterator[dict[str, float]]:
        """Make the remaining updates, and yield each one's figures."""
        while self.done < self.updates:
            start = self.done * self.settings.batch_size
            rows = self.order[start : start + self.settings.batch_size]
            figures = self.update([self.plans[row] for row in rows.tolist()])
            self.done += 1
            yield {"epoch": start // len(self.plans) + 1, **figures}

    def update(self, batch: list[Plan]) -> dict[str, float]:
        # One plan at a time needs no padding, lets pictures be optional, and bounds memory.
        entropy, rewards = 0.0, list[float]()
        for plan in batch[self.rank :: self.ranks]:
            loss = cross_entropy(self.model, plan) / len(batch)
            loss.backward()
            entropy += loss.item()
        if self.settings.customization and self.rank == self.ranks - 1:  # the rank with the least to do
            rewards = self.customize(batch[0])
        entropy, reward_sum, rated = self.sum_over_ranks([entropy, sum(rewards), len(rewards)])

        torch.nn.utils.clip_grad_norm_(self.weights.values(), 1.0)
        rise = (self.done + 1) / (WARM_UP_SHARE * self.updates)
        fall = 1 - self.done / self.updates
        self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * min(rise, fall)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"cross_entropy": entropy} | ({"reward": reward_sum / rated} if rated else {})

    def customize(self, request: Plan) -> list[float]:
        """Add the customization gradient. Sampling is dear, so one plan of the batch stands for all."""
        settings = self.settings
        torch.manual_seed(self.seed * self.updates + self.done)
        samples = rated_samples(self.model, request, self.reward, settings.samples, settings.max_tokens)
        for loss in customization_losses(self.model, request, samples):
            (settings.customization * loss).backward()
        return [sample.reward for sample in samples]

    def sum_over_ranks(self, figures: list[float]) -> list[float]:
        """Sum the gradients and the figures. DDP's wrapper would want as many passes on every rank."""
        if self.ranks == 1:
            return figures
        weights = list(self.weights.values())
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        flat = torch.cat([*(gradient.flatten() for gradient in gradients), gradients[0].new_tensor(figures)])
        dist.all_reduce(flat)
        *sums, totals = flat.split([*(weight.numel() for weight in weights), len(figures)])
        for weight, gradient in zip(weights, sums, strict=True):
            weight.grad = gradient.view_as(weight)
        return totals.tolist()

    def save_state(self, folder: str) -> None:
        tensors = {"done": torch.tensor(self.done)}
        for name, weight in self.weights.items():
            parts = {"weight": weight.detach(), **self.optimizer.state[weight]}
            tensors |= {f"{name}/{part}": tensor for part, tensor in parts.items()}
        storage.write_bytes(f"{folder}/{STATE}", safetensors.torch.save(tensors))

    def load_state(self, folder: str) -> None:
        stored = safetensors.torch.load(storage.read_bytes(f"{folder}/{STATE}"))
        tensors = {name: tensor.to(self.model.network.device) for name, tensor in stored.items()}
        self.done = int(tensors["done"])
        for name, weight in self.weights.items():
            weight.data.copy_(tensors[f"{name}/weight"])
            self.optimizer.state[weight] = {
                p: tensors[f"{name}/{p}"] for p in ("step", "exp_avg", "exp_avg_sq")
            }
