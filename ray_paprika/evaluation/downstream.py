"""Training one downstream head on frozen features."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ray_paprika.evaluation.heads import PoolingHead, TransformerHead
from ray_paprika.evaluation.samples import Samples
from ray_paprika.pretraining.adapter import spread_of
from ray_paprika.settings.schema import Evaluate

PREDICTION_BATCH = 64
SMALL_BATCH = 16


class Outcome(NamedTuple):
    validation: float  # accuracy in percent, at the epoch chosen on validation
    test: float
    epoch: int
    predictions: np.ndarray  # for the test samples


def standardized(features: np.ndarray, samples: Samples) -> np.ndarray:
    """Zero mean and unit variance per dimension, by the training samples' segments."""
    is_training = np.repeat(samples.split == 0, np.diff(samples.bounds))
    training = features[np.unique(samples.rows[is_training])]
    return (features - training.mean(0)) / spread_of(training)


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


def fit_head(
    features: np.ndarray,
    samples: Samples,
    classes: int,
    task: str,
    head: str,
    settings: Evaluate,
    seed: int,
    device: str = "cpu",
) -> Outcome:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # weight decay drives unused weights there, which slows a CPU tenfold
    inputs = Inputs(features, samples, head == "mlp", device)
    hidden = settings.task_hidden if task == "task_recognition" else settings.step_hidden
    shape = features.shape[1], int(inputs.lengths.max()), hidden, classes
    model = (
        PoolingHead(*shape)
        if head == "mlp"
        else TransformerHead(*shape, settings.attention_heads, settings.feedforward)
    ).to(device)
    rate = settings.mlp_learning_rate if head == "mlp" else settings.transformer_learning_rate
    optimizer = torch.optim.Adam(model.parameters(), rate, weight_decay=settings.weight_decay, fused=True)
    train, validation, test = (samples.in_split(name) for name in ("train", "validation", "test"))
    batch_size = min(settings.batch_size, max(SMALL_BATCH, len(train) // 8))  # few samples need more steps
    random = np.random.default_rng(seed)
    best, best_epoch, best_weights = (-1.0, 0.0), 0, {}
    for epoch in range(1, settings.epochs + 1):
        order = random.permutation(train)
        for start in range(0, len(order), batch_size):
            chosen = order[start : start + batch_size]
            optimizer.zero_grad()
            logits, targets = model(*inputs(chosen)), inputs.send(samples.target[chosen])
            nn.functional.cross_entropy(logits, targets, label_smoothing=settings.label_smoothing).backward()
            optimizer.step()
        logits, answers = _logits(model, inputs, validation), samples.target[validation]
        # Few validation samples often tie on accuracy; then the lower loss is the better guide.
        score = _accuracy(logits, answers), -float(nn.functional.cross_entropy(logits, torch.tensor(answers)))
        if score[0] > best[0]:
            deadline = epoch + settings.patience
        if score > best:
            best, best_epoch = score, epoch
            best_weights = {name: value.clone() for name, value in model.state_dict().items()}
        if epoch >= deadline:
            break
    model.load_state_dict(best_weights)
    logits = _logits(model, inputs, test)
    return Outcome(best[0], _accuracy(logits, samples.target[test]), best_epoch, logits.argmax(1).numpy())


@torch.no_grad()
def _logits(model: nn.Module, inputs: Inputs, chosen: np.ndarray) -> Tensor:
    order = np.argsort(inputs.lengths[chosen], kind="stable")  # like lengths pad least
    batches = np.split(chosen[order], range(PREDICTION_BATCH, len(chosen), PREDICTION_BATCH))
    return torch.cat([model(*inputs(batch)) for batch in batches]).cpu()[np.argsort(order)]


def _accuracy(logits: Tensor, targets: np.ndarray) -> float:
    return float(100 * np.mean(logits.argmax(1).numpy() == targets))
