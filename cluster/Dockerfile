# From the checkout: docker build -f cluster/Dockerfile -t ray-paprika:0.1.0 .
# One image serves CPU and GPU nodes, since PyPI's torch brings its own CUDA libraries.
FROM python:3.11-slim
# KubeRay's probes use wget, the cluster launcher rsync, and torch.compile g++.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ rsync wget \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/paprika
COPY setup.py pyproject.toml constraints.txt ./
COPY ray_paprika ray_paprika
COPY tune_configs tune_configs
RUN pip install --no-cache-dir --constraint constraints.txt '.[planning]'
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
