"""Serving the MLflow dashboard on loopback."""

import os
import socket
import subprocess
import sys
import time
import webbrowser

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.runtime.private import PRIVATE_SERVER
from ray_paprika.tracking.client import locked, open_client
from ray_paprika.tracking.location import Store
from ray_paprika.tracking.readiness import mistake_behind
from ray_paprika.tracking.runs import close_abandoned_runs


def serve(store: Store, experiment: str, port: int, browser: bool) -> None:
    file = store.file
    if store.uri.startswith("http"):
        console.say(f"Your runs are on the server at {store.shown}")
        return
    if file and not file.exists():
        raise UserError(
            f"There are no runs in {file}. Name a config or an output folder, or run `paprika demo`."
        )
    if _listening(port):
        raise UserError(f"Port {port} is taken. Choose another with --port.")
    try:
        with locked(store):
            client = open_client(store)
    except Exception as error:
        away = UserError(f"Opening {store.shown} failed ({store.describe(error)}). Is the database up?")
        raise mistake_behind(error, store) or away from None
    experiments = {found.name: found.experiment_id for found in client.search_experiments()}
    close_abandoned_runs(client, list(experiments.values()))
    shown = experiments.get(experiment, max(experiments.values()))
    address = f"http://127.0.0.1:{port}/start#/experiments/{shown}/runs"
    options = ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    command = [sys.executable, "-Wignore", "-m", "uvicorn", "ray_paprika.tracking.server:app", *options]
    environment = os.environ | PRIVATE_SERVER | _store_settings(store)
    with subprocess.Popen(command, env=environment, stdout=sys.stderr) as server:
        try:
            while server.poll() is None and not _listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                console.say(f"Dashboard: {address}  (Ctrl-C stops it)")
                if browser:
                    webbrowser.open(address)
            if server.wait():
                raise UserError("The MLflow server stopped; its messages are above.")
        finally:
            server.terminate()


def _store_settings(store: Store) -> dict[str, str]:
    """As `mlflow server` gives them to its workers. A password stays off the command line."""
    from mlflow.server import constants

    return dict.fromkeys(
        [constants.BACKEND_STORE_URI_ENV_VAR, constants.REGISTRY_STORE_URI_ENV_VAR], store.uri
    )


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
