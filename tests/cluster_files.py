"""Reading the files in cluster/, and what setup.py and constraints.txt say of versions."""

import functools
import re
import runpy
from unittest import mock

import yaml
from packaging.requirements import Requirement
from support import ROOT

CLUSTER = ROOT / "cluster"


def read(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def mlflow_parts():
    return {part["kind"]: part for part in yaml.safe_load_all((CLUSTER / "mlflow.yaml").read_text())}


def dockerfile(instruction):
    """What follows each use of the instruction."""
    text = (CLUSTER / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{instruction} (.*)", text, re.M)


def pinned(package):
    return re.search(rf"^{package}==(.*)$", (ROOT / "constraints.txt").read_text(), re.M)[1]


@functools.cache
def package():
    """The arguments that setup.py gives to setuptools."""
    with mock.patch("setuptools.setup") as setup:
        runpy.run_path(str(ROOT / "setup.py"))
    return setup.call_args.kwargs


def lower_bounds():
    """For each library that users install, its oldest release that is allowed, or None."""
    requirements = package()["install_requires"] + package()["extras_require"]["planning"]
    return {
        requirement.name: next(
            (part.version for part in requirement.specifier if part.operator == ">="), None
        )
        for requirement in map(Requirement, requirements)
    }
