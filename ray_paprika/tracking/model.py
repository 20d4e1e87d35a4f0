"""The adapter as an MLflow model: an exported graph, which loads without pickle or this package."""

import warnings
from typing import Any

import numpy as np
import torch

from ray_paprika.pretraining.adapter import Adapter


def log_adapter(
    mlflow: Any, uri: str, experiment: str, run: str, folder: str, register_as: str | None
) -> None:
    from mlflow.types import Schema, TensorSpec

    adapter = Adapter.load(folder)
    one_video = Schema([TensorSpec(np.dtype("float32"), (-1, adapter.width))])
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    mlflow.set_experiment(experiment_id=experiment)
    with warnings.catch_warnings(action="ignore"), mlflow.start_run(run, nested=bool(mlflow.active_run())):
        mlflow.pytorch.log_model(
            adapter,
            name="adapter",
            serialization_format="pt2",
            signature=mlflow.models.ModelSignature(one_video, one_video),
            input_example=np.ones((5, adapter.width), np.float32),
            pip_requirements=[f"torch=={torch.__version__.partition('+')[0]}"],  # inferring them takes 10 s
            registered_model_name=register_as,
        )
