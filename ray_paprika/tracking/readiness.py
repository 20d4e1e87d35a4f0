"""Finding out before the work that a shared MLflow store lacks a driver or credentials."""

import contextlib
import re
import tempfile
import uuid
from pathlib import Path
from typing import Any

from ray_paprika.errors import UserError
from ray_paprika.settings.schema import Config
from ray_paprika.tracking.client import artifacts_at, find_experiment, open_client
from ray_paprika.tracking.location import URI_CURE, Store

PACKAGES = {
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "azure": "azure-storage-blob azure-identity",
}
BAD_URI = ("UnsupportedModelRegistryStoreURIException", "NoSuchModuleError", "ArgumentError")
# In the words of PostgreSQL, MySQL and HTTP.
REFUSAL = re.compile(
    r"authenticat|no password|(access|permission).denied|pg_hba|does not exist|unknown database|code 40[13]",
    re.IGNORECASE,
)
ARTIFACT_CURES = {
    "s3": "Check the bucket, and set the AWS_* credentials (for another S3 server, AWS_ENDPOINT_URL too)",
    "gs": "Check the bucket, and set GOOGLE_APPLICATION_CREDENTIALS",
    "mlflow-artifacts": "The server stores them itself: see in its log which driver or credentials it lacks",
}


def require_ready(config: Config) -> None:
    """A store that is only away is no reason to stop: its run warns of that, and a rerun logs everything."""
    store = Store.of(config)
    if store.file:
        return
    try:
        client = open_client(store)
        experiment = client.get_experiment(find_experiment(client, store, config))
    except Exception as error:
        if mistake := mistake_behind(error, store):
            raise mistake from None
        return
    if experiment.lifecycle_stage == "deleted":
        raise UserError(
            f"The experiment {experiment.name} is deleted. Restore it, or set another tracking.experiment."
        )
    _require_writable(store, experiment.artifact_location)


def mistake_behind(error: Exception, store: Store) -> UserError | None:
    """What the user must mend for the store to open. None if it may only be away."""
    if isinstance(error, ImportError):
        return _missing_driver(store.shown, error)
    if isinstance(error, ValueError) or type(error).__name__ in BAD_URI:
        return UserError(f"Opening {store.shown} failed ({store.describe(error)}). {URI_CURE}")
    if REFUSAL.search(str(error)):
        return UserError(
            f"MLflow at {store.shown} refused access ({store.describe(error)}). Check the user, the password "
            "and the database's name in the URI; a server also takes MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        )
    return None


def _require_writable(store: Store, location: str) -> None:
    scheme = location.partition(":")[0]
    if scheme == "dbfs":  # Databricks lets only a run write
        return
    try:
        _write_probe(artifacts_at(location, store))
    except ImportError as error:
        raise _missing_driver(location, error) from None
    except Exception as error:  # each cloud's library has errors of its own
        cure = ARTIFACT_CURES.get(scheme, "Make that place writable from this machine")
        raise UserError(
            f"MLflow cannot store artifacts in {location} ({store.describe(error)}). {cure}. "
            "Or log elsewhere, with tracking.uri."
        ) from None


def _write_probe(artifacts: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, f".paprika-probe-{uuid.uuid4().hex}")
        probe.write_bytes(b"probe")
        artifacts.log_artifact(str(probe))
    with contextlib.suppress(Exception):  # logging needs no right to delete
        artifacts.delete_artifacts(probe.name)


def _missing_driver(place: str, error: ImportError) -> UserError:
    module = (error.name or "").partition(".")[0]
    cure = f"Run: pip install {PACKAGES.get(module, module)}" if module else f"Install it: {error}"
    return UserError(f"MLflow lacks the driver for {place}. {cure}")
