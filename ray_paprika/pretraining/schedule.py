"""How long pretraining runs, and its learning rate on the way."""

import math

from ray_paprika.settings.schema import Pretrain

# A corpus of 4,000 segments is read 40 times, one of 50,000 about 17 times, and one of 100 million once.
SMALL_CORPUS, SMALL_CORPUS_EPOCHS = 4_000, 40
WARM_UP = 0.1


def epochs_for(settings: Pretrain, segments: int) -> float:
    """Unless they are set, the updates grow as the corpus to the power of two thirds."""
    if settings.epochs is not None:
        return settings.epochs
    return max(1, round(SMALL_CORPUS_EPOCHS * (SMALL_CORPUS / segments) ** (1 / 3)))


def learning_rate(settings: Pretrain, update: int, updates: int) -> float:
    if settings.schedule == "constant":
        return settings.learning_rate
    done = (update + 0.5) / updates
    if done < WARM_UP:
        return settings.learning_rate * done / WARM_UP
    return settings.learning_rate * (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
