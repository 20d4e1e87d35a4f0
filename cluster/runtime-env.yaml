# For `ray job submit --runtime-env`, run from the checkout, on a cluster that has Ray and nothing else.
# A cluster built from the Dockerfile, or started by start-local.sh, needs no runtime environment.
working_dir: .
excludes: [.git, .venv, docs, tests, paprika-demo, paprika-output]
pip:
  - filelock
  - markdown-it-py
  - matplotlib
  - mlflow==3.19.0
  - networkx
  - numpy>=2
  - psutil
  - pyarrow
  - pydantic>=2.7
  - pyyaml
  - ray[train,data,tune,default]==2.61.0
  - rich
  - safetensors
  - scikit-learn
  - scipy
  - torch==2.13.0
  - typer
  - webvtt-py
env_vars:
  MLFLOW_DISABLE_TELEMETRY: "true"
