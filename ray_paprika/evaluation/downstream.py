"""Training one classifier on frozen features."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ray_paprika.evaluation.contract import Problem
from ray_paprika.evaluation.heads import PlanHead, PoolingHead, TransformerHead
from ray_paprika.evaluation.samples import Samples
from ray_paprika.evaluation.sizes import PADDED_SEGMENTS, POSITIONS
from ray_paprika.store import storage

PREDICTION_BATCH = 64
SMALL_BATCH = 16
HEADS = {"mlp": PoolingHead, "transformer": TransformerHead, "plan": PlanHead}


class Inputs:
    """Batches of samples. Lengths stay on the host, so that making a batch never waits for the device."""

    def __init__(self, features: np.ndarray, samples: Samples, pooled: bool, device: str) -> None:
        self.samples, self.pooled, self.device = samples, pooled, device
        self.lengths = np.diff(samples.bounds)
        self.table = torch.tensor(samples.means(features) if pooled else features, device=device)

    def __call__(self, chosen: np.ndarray) -> tuple[Tensor, Tensor]:
        lengths, rows = self.lengths[chosen], chosen
        if not self.pooled:
            offsets = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
            rows = self.samples.rows[self.samples.bounds[chosen, None] + offsets]
        return nn.functional.embedding(self.send(rows), self.table), self.send(lengths)

    def send(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def pieces(self, batch: np.ndarray) -> Iterator[np.ndarray]:
        """The batch, cut up where padding all its samples to a very long one would take too much memory."""
        longest = self.lengths[batch].max()
        if self.pooled or len(batch) == 1 or len(batch) * longest <= PADDED_SEGMENTS:
            yield batch
            return
        is_long = self.lengths[batch] > longest // 2
        for part in np.array_split(batch, 2) if is_long.all() else (batch[is_long], batch[~is_long]):
            yield from self.pieces(part)


class Classifier:
    hidden_setting: ClassVar[str]

    def __init__(self, head: str, shape: dict[str, int], device: str) -> None:
        self.head, self.shape, self.device = head, shape, device
        self.model = HEADS[head](**shape).to(device)

    @classmethod
    def fit(cls, problem: Problem) -> Self:
        settings = problem.settings
        shape = {
            "width": problem.features.shape[1],
            "positions": min(int(np.diff(problem.samples.bounds).max()), POSITIONS),
            "hidden": getattr(settings, cls.hidden_setting),
            "classes": problem.classes,
        }
        if problem.head == "transformer":
            shape |= {"heads": settings.attention_heads, "feedforward": settings.feedforward}
        if problem.head == "plan":
            shape["horizon"] = problem.samples.target.shape[1]
        torch.manual_seed(problem.seed)
        classifier = cls(problem.head, shape, problem.device)
        _train(classifier.model, classifier._inputs(problem.features, problem.samples), problem)
        return classifier

    def scores(self, features: np.ndarray, samples: Samples, chosen: np.ndarray) -> np.ndarray:
        return _logits(self.model, self._inputs(features, samples), chosen).softmax(1).movedim(1, -1).numpy()

    def save(self, folder: str) -> None:
        storage.write_bytes(f"{folder}/weights.safetensors", safetensors.torch.save(self.model.state_dict()))
        storage.write_json(f"{folder}/shape.json", {"head": self.head, "shape": self.shape})

    @classmethod
    def load(cls, folder: str, device: str = "cpu") -> Self:
        classifier = cls(**storage.read_json(f"{folder}/shape.json"), device=device)
        weights = safetensors.torch.load(storage.read_bytes(f"{folder}/weights.safetensors"))
        classifier.model.load_state_dict(weights)
        return classifier

    def _inputs(self, features: np.ndarray, samples: Samples) -> Inputs:
        return Inputs(features, samples, self.head == "mlp", self.device)


class TaskClassifier(Classifier):
    hidden_setting = "task_hidden"


class StepClassifier(Classifier):
    hidden_setting = "step_hidden"


def _train(model: nn.Module, inputs: Inputs, problem: Problem) -> None:
    """Leaves the model with the weights of the epoch that did best on validation."""
    settings, samples = problem.settings, problem.samples
    torch.set_flush_denormal(True)  # weight decay drives unused weights there, which slows a CPU tenfold
    rate = settings.transformer_learning_rate if problem.head == "transformer" else settings.mlp_learning_rate
    optimizer = torch.optim.Adam(model.parameters(), rate, weight_decay=settings.weight_decay, fused=True)
    train = samples.in_split("train")
    batch_size = min(settings.batch_size, max(SMALL_BATCH, len(train) // 8))  # few samples need more steps
    random = np.random.default_rng(problem.seed)
    best, deadline = (-1.0, 0.0), 0
    best_weights: dict[str, Any] = {}
    for epoch in range(1, settings.epochs + 1):
        for batch in _batches(random.permutation(train), batch_size):
            optimizer.zero_grad()
            add_gradients(model, inputs, batch, settings.label_smoothing)
            optimizer.step()
        rating = _validation_rating(model, inputs)
        if rating[0] > best[0]:
            deadline = epoch + settings.patience
        if rating > best:
            best = rating
            best_weights = {name: value.clone() for name, value in model.state_dict().items()}
        if epoch >= deadline:
            break
    model.load_state_dict(best_weights)


def add_gradients(model: nn.Module, inputs: Inputs, batch: np.ndarray, smoothing: float) -> None:
    for piece in inputs.pieces(batch):
        targets = inputs.send(inputs.samples.target[piece])
        loss = nn.functional.cross_entropy(model(*inputs(piece)), targets, label_smoothing=smoothing)
        (loss * (len(piece) / len(batch))).backward()


def _validation_rating(model: nn.Module, inputs: Inputs) -> tuple[float, float]:
    """Few validation samples often tie on accuracy; then the lower loss is the better guide."""
    validation = inputs.samples.in_split("validation")
    logits, answers = _logits(model, inputs, validation), torch.tensor(inputs.samples.target[validation])
    return float((logits.argmax(1) == answers).sum()), -float(nn.functional.cross_entropy(logits, answers))


@torch.no_grad()
def _logits(model: nn.Module, inputs: Inputs, chosen: np.ndarray) -> Tensor:
    by_length = chosen[np.argsort(inputs.lengths[chosen], kind="stable")]  # like lengths pad least
    pieces = [piece for batch in _batches(by_length, PREDICTION_BATCH) for piece in inputs.pieces(batch)]
    place = np.empty(len(inputs.lengths), np.int64)
    place[np.concatenate(pieces)] = np.arange(len(chosen))
    return torch.cat([model(*inputs(piece)) for piece in pieces]).cpu()[place[chosen]]


def _batches(order: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(order, range(size, len(order), size))
