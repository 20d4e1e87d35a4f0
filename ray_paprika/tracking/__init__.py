# Else MLflow's server sends telemetry, fetches a model catalogue and starts job workers.
PRIVATE_SERVER = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
