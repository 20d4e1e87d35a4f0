"""The adapter as an MLflow model: an exported graph, which loads without pickle or this package."""

import contextlib
import os
import time
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple
from unittest import mock

import numpy as np

from ray_paprika import console
from ray_paprika.tracking.client import mlflow_library
from ray_paprika.tracking.location import Store

if TYPE_CHECKING:
    from ray_paprika.pretraining.adapter import Adapter


class NotExportable(Exception):
    """A user's own adapter may do what a graph cannot hold. The store is not at fault."""


class ModelCard(NamedTuple):
    folder: str
    update: int  # at which its weights were kept
    description: str
    metrics: dict[str, float]


def log_adapter(store: Store, client: Any, run_id: str, card: ModelCard, register_as: str | None) -> None:
    """A run has one model. Logging it again only brings its description and scores up to date."""
    mlflow, run = mlflow_library(), client.get_run(run_id)
    with _as_default(store):
        logged = (client.get_logged_model(output.model_id) for output in run.outputs.model_outputs)
        model_id = next((model.model_id for model in logged if model.status == "READY"), None)
        try:
            model_id = model_id or _export(run.info, card)
        except NotExportable as error:
            console.warn(f"MLflow gets no model, since {error} The adapter is in {card.folder}.")
            return
        finally:
            client.update_run(run_id, run.info.status)  # exporting ends the run
        client.set_logged_model_tags(model_id, {"mlflow.note.content": card.description})
        now = int(time.time() * 1000)
        scores = [
            mlflow.entities.Metric(name, value, now, card.update, model_id=model_id)
            for name, value in card.metrics.items()
        ]
        client.log_batch(run_id, metrics=scores)
        if register_as:
            _register(client, register_as, run_id, model_id, card.description)


def _register(client: Any, name: str, run_id: str, model_id: str, description: str) -> None:
    try:
        client.create_registered_model(name)
    except mlflow_library().MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    # A sweep that has grown may have the same best model, and a rerun may follow a failure just here.
    for latest in client.get_registered_model(name).latest_versions:
        if latest.source == f"models:/{model_id}":
            client.update_model_version(name, latest.version, description)
            return
    client.create_model_version(
        name, f"models:/{model_id}", run_id, description=description, model_id=model_id
    )


def save_model(path: str, mlflow_model: Any, adapter: "Adapter") -> None:
    """What MLflow calls to write a model's folder."""
    import torch
    from mlflow.types import Schema, TensorSpec

    mlflow = mlflow_library()
    one_video = Schema([TensorSpec(np.dtype("float32"), (-1, adapter.width))])
    try:
        mlflow.pytorch.save_model(
            adapter,
            path,
            mlflow_model=mlflow_model,
            serialization_format="pt2",
            signature=mlflow.models.ModelSignature(one_video, one_video),
            input_example=np.ones((5, adapter.width), np.float32),
            pip_requirements=[f"torch=={torch.__version__.partition('+')[0]}"],  # inferring them takes 10 s
        )
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise NotExportable(f"torch.export cannot trace this adapter ({reason}).") from None
    # Left to choose, the pyfunc loader takes a GPU, and then refuses to move an exported graph to it.
    mlflow_model.flavors["python_function"]["config"] = {"device": "cpu"}
    mlflow_model.save(os.path.join(path, "MLmodel"))


def _export(run: Any, card: ModelCard) -> str:
    from ray_paprika.pretraining.adapter import Adapter

    mlflow = mlflow_library()
    mlflow.set_experiment(experiment_id=run.experiment_id)
    with (
        warnings.catch_warnings(action="ignore"),
        mlflow.start_run(run.run_id, nested=bool(mlflow.active_run())),
    ):
        logged = mlflow.models.Model.log(
            artifact_path=None,
            name="adapter",
            flavor=SimpleNamespace(__name__="mlflow.pytorch", save_model=save_model),
            step=card.update,
            adapter=Adapter.load(card.folder),
        )
    return str(logged.model_id)


@contextlib.contextmanager
def _as_default(store: Store) -> Iterator[None]:
    """Logging a model takes no client. MLflow's defaults also go into the environment, so all is put back."""
    mlflow = mlflow_library()
    former = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    with mock.patch.dict(os.environ):
        mlflow.set_tracking_uri(store.uri)
        try:
            yield
        finally:
            mlflow.set_tracking_uri(former)
