from setuptools import find_packages, setup

VIDEO = ["av>=14", "pillow", "sentencepiece", "transformers>=5.27"]  # SigLIP needs sentencepiece
PLANNING = [*VIDEO, "openai>=1.50", "peft>=0.17"]
REVIEW_PAGE = [f"reports/review/*.{kind}" for kind in ("html", "css", "js")]
DEV = [
    "boto3",
    "hypothesis",
    "import-linter",
    "jsonschema",
    "moto[server]",
    "mypy",
    "playwright",
    "pytest",
    "pytest-timeout",
    "ruff",
    "types-PyYAML",
]

setup(
    name="ray_paprika",
    version="0.1.0",
    description="Learn procedures from instructional video: Paprika on Ray",
    python_requires=">=3.11",
    packages=find_packages(include=["ray_paprika*"]),
    package_data={"ray_paprika": ["py.typed", "simulation/demo_articles/*.md", *REVIEW_PAGE]},
    install_requires=[
        "extruct",
        "filelock",
        "h5py",
        "lxml",
        "mammoth>=1.11",
        "markdown-it-py",
        "matplotlib",
        "mlflow>=3.19,<4",
        "networkx",
        "numpy>=2",
        "openpyxl",
        "optuna",
        "psutil",
        "pyarrow",
        "pycountry",
        "pydantic>=2.7",
        "pyyaml",
        "ray[train,data,tune,default]>=2.61,<2.62",
        "rich",
        "safetensors",
        "scikit-learn",
        "scipy",
        "sqlalchemy>=2.1",  # reads escaped paths in SQLite URIs
        "torch>=2.13",
        "typer",
        "webvtt-py",
        "xxhash",
    ],
    extras_require={"video": VIDEO, "planning": PLANNING, "dev": PLANNING + DEV},
    entry_points={"console_scripts": ["paprika = ray_paprika.cli.main:main"]},
)
