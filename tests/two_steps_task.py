"""A user's downstream task whose answer is a sequence, with a head and two metrics of its own."""

import numpy as np

from ray_paprika.evaluation.classification import accuracy, before_each_step, step_classes
from ray_paprika.evaluation.contract import Example, Task
from ray_paprika.store import storage


def before_each_pair(video, times):
    for example, following in zip(before_each_step(video, times), video.steps[1:], strict=False):
        yield Example(example.segments[-2:], [example.answer, following.key])


class NearestSample:
    def __init__(self, means, answers):
        self.means, self.answers = means, answers

    @classmethod
    def fit(cls, problem):
        train = problem.samples.in_split("train")
        answers = np.eye(problem.classes)[problem.samples.target[train]]
        return cls(problem.samples.means(problem.features)[train], answers)

    def scores(self, features, samples, chosen):
        return self.answers[(samples.means(features)[chosen] @ self.means.T).argmax(1)]

    def save(self, folder):
        storage.write_arrays(f"{folder}/nearest.safetensors", vars(self))

    @classmethod
    def load(cls, folder, device):
        return cls(**storage.read_arrays(f"{folder}/nearest.safetensors"))


def both_right(targets, scores):
    return float((scores.argmax(-1) == targets).all(1).sum()), len(targets)


NEXT_TWO_STEPS = Task(
    short="N2",
    classes=step_classes,
    examples=before_each_pair,
    model="two_steps_task:NearestSample",
    metrics={"both": both_right, "each": accuracy},
    heads=("nearest",),
)
