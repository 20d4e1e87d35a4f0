"""Installs from a wheel and a git URL, with other versions of everything. Run by `make test-versions`."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from cluster_files import lower_bounds, package, pinned
from packaging.version import Version
from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.versions, pytest.mark.timeout(3600)]

OLDEST_TORCHVISION = "torchvision==0.23.0"  # that of the oldest torch; the oldest transformers needs it
# For each set of versions: its Python, and the arguments that install the product in it.
SETS = {
    "oldest": (
        "3.12",
        "--resolution lowest-direct --requirements setup.py --extra planning {wheel} {torchvision}",
    ),
    "pinned": ("3.13", "--constraints constraints.txt 'ray_paprika[planning] @ git+{checkout}'"),
    "newest": ("3.14", "'{wheel}[planning]'"),
}


def run(*command, folder=ROOT):
    """Without PYTHONPATH, so that only what is installed is found."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", *arguments)


def installed(folder):
    listed = json.loads(uv("pip", "list", "--python", folder, "--format", "json"))
    return {entry["name"]: Version(Version(entry["version"]).public) for entry in listed}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a clone, since what earlier builds left behind can hide a file that setup.py omits."""
    clone = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, clone)
    uv("build", "--wheel", clone)
    return next(clone.glob("dist/*.whl"))


@pytest.fixture(scope="module", params=SETS)
def environment(request, wheel, tmp_path_factory):
    python, arguments = SETS[request.param]
    folder = tmp_path_factory.mktemp(request.param, numbered=False)
    uv("venv", "--python", python, folder)
    uv(
        "pip",
        "install",
        "--python",
        folder,
        *shlex.split(arguments.format(wheel=wheel, checkout=ROOT.as_uri(), torchvision=OLDEST_TORCHVISION)),
    )
    found = installed(folder)
    kept = [f"{name}=={found[name]}" for name in lower_bounds()]  # else the test tools would raise some
    uv("pip", "install", "--python", folder, *kept, *package()["extras_require"]["test"])
    yield folder
    shutil.rmtree(folder)


def test_it_has_the_versions_that_it_stands_for(environment):
    found = installed(environment)
    print({name: str(found[name]) for name in lower_bounds()})
    for name, bound in lower_bounds().items():
        if environment.name == "oldest":
            assert found[name] == Version(bound), name
        else:
            assert found[name] >= Version(pinned(name)), name


def test_it_carries_every_file_of_the_package(environment):
    [packages] = environment.glob("lib/*/site-packages")
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", "ray_paprika").splitlines()
    assert "ray_paprika/reports/review/page.html" in committed
    assert [name for name in committed if not (packages / name).exists()] == []


def test_the_demo_runs_and_writes_a_review_page(environment, tmp_path):
    paprika = environment / "bin/paprika"
    demo = json.loads(run(paprika, "demo", "--json", folder=tmp_path))
    assert demo["accuracy"]
    assert demo["mlflow_run"]
    features = next(tmp_path.glob("paprika-demo/data/*/*.npy"))
    page = json.loads(run(paprika, "predict", demo["config"], features, "--json", folder=tmp_path))["page"]
    assert "<script" in (tmp_path / page).read_text()


def test_the_quick_tests_pass(environment):
    chosen = shlex.split(os.environ.get("TESTS", ""))
    print(run(environment / "bin/python", "-m", "pytest", "--quiet", "-m", "not slow", *chosen))
