# For `ray job submit --runtime-env`, run from the checkout, on a cluster that has Ray and nothing else.
# A cluster built from the Dockerfile, or started by start-local.sh, needs no runtime environment.
working_dir: .
excludes: [.git, .venv, docs, tests, paprika-demo, paprika-output]
pip:
  - extruct
  - filelock
  - h5py
  - lxml
  - mammoth>=1.11
  - markdown-it-py
  - matplotlib
  - mlflow==3.19.0
  - networkx
  - numpy>=2
  - openpyxl
  - optuna
  - psutil
  - pyarrow
  - pycountry
  - pydantic>=2.7
  - pyyaml
  - ray[train,data,tune,default]==2.61.0
  - rich
  - safetensors
  - scikit-learn
  - scipy
  - sqlalchemy>=2.1
  - torch==2.13.0
  - typer
  - webvtt-py
  - xxhash
env_vars:
  MLFLOW_DISABLE_TELEMETRY: "true"
