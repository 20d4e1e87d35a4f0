# From the checkout: docker build -f cluster/Dockerfile -t my-registry/ray-paprika:0.2.0 .
# One image serves CPU and GPU nodes, since PyPI's torch brings its own CUDA libraries.
FROM python:3.14-slim
# torch.compile needs g++, and KubeRay's probes wget. A head sets up its workers with ssh and rsync.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/paprika
COPY setup.py pyproject.toml constraints.txt ./
COPY ray_paprika ray_paprika
COPY tune_configs tune_configs
# Ray's autoscaler and MLflow reach AWS through boto3.
RUN pip install --no-cache-dir --constraint constraints.txt '.[planning]' boto3
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
