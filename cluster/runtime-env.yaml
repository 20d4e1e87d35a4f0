# For `ray job submit --runtime-env`, run from the checkout, on a cluster that has Ray and nothing else.
# A cluster built from the Dockerfile, or started by a script here, needs no runtime environment.
working_dir: .
excludes: [/.git, /.venv, /docs, /tests, /paprika-demo, /paprika-output]
# Each node installs the uploaded checkout. Its own Ray stays, and so does any library that is new enough.
pip:
  - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}[planning]
config:
  setup_timeout_seconds: 1800  # torch is a download of 3 GB
env_vars:
  MLFLOW_DISABLE_TELEMETRY: "true"
