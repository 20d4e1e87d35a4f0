from setuptools import find_packages, setup

# `make test-versions` tests each lower bound. A comment says what an older release lacks.
VIDEO = [
    "av>=19",  # tags that are not UTF-8
    "pillow>=10.3",
    "sentencepiece>=0.2",
    "transformers>=5.4",  # before 5.18, a planner that sees pictures also needs torchvision
]
PLANNING = [*VIDEO, "openai>=1.56", "peft>=0.18"]
REVIEW_PAGE = [f"reports/review/*.{kind}" for kind in ("html", "css", "js")]
TEST = [
    "boto3",
    "gcp-storage-emulator",
    "hypothesis",
    "jsonschema",
    "moto[server]",
    "playwright",
    "psycopg[binary]",
    "pytest",
    "pytest-timeout",
    "uv",
]
LINT = ["import-linter", "mypy", "ruff", "types-PyYAML"]

setup(
    name="ray_paprika",
    version="0.2.0",
    description="Learn procedures from instructional video: Paprika on Ray",
    python_requires=">=3.12",  # a job runs on its cluster's Python; our own is in .python-version
    packages=find_packages(include=["ray_paprika*"]),
    package_data={"ray_paprika": ["py.typed", "simulation/demo_articles/*.md", *REVIEW_PAGE]},
    install_requires=[
        "extruct>=0.17",
        "filelock>=3.24.2",
        "h5py>=3.11",
        "lxml>=6.1.1",
        "mammoth>=1.11",
        "markdown-it-py>=3",
        "matplotlib>=3.8.4",
        "mlflow>=3.12,<4",
        "networkx>=3.2",
        "numpy>=2",  # `device=`
        "openpyxl>=3.1",
        "optuna>=4",
        "pandas>=2.2.2",  # Ray Data and MLflow import it, and older ones crash beside NumPy 2
        "psutil>=6",
        "pyarrow>=17",
        "pycountry>=24.6.1",
        "pydantic>=2.10",  # subclasses of str as literals
        "pyyaml>=6.0.1",
        "ray[train,data,tune,default]>=2.52,<2.64",  # tokens; 2.64 is to drop the limit on restarts
        "rich>=13.7",
        "safetensors>=0.4.3",
        "scikit-learn>=1.5",
        "scipy>=1.15",  # shortest paths with 64-bit indices
        "sqlalchemy>=2.1",  # reads escaped paths in SQLite URIs
        "torch>=2.8",  # exporting the adapter for MLflow
        "typer>=0.16",
        "webvtt-py>=0.6",  # empty cues
        "xxhash>=3.4.1",
    ],
    extras_require={"video": VIDEO, "planning": PLANNING, "test": TEST, "dev": PLANNING + TEST + LINT},
    entry_points={"console_scripts": ["paprika = ray_paprika.cli.main:main"]},
)
