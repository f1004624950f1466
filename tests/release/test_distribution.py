"""The wheel and the sdist. .ci/run tries each documented install of that wheel."""

import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def test_what_is_built_holds_the_package_and_no_data(tmp_path):
    ignored = shutil.ignore_patterns(".*", "data", "_build", "build", "dist", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    for stray in "benchmarks/data/set.mat", "skmipl/datasets/set.npz", "tests/set.csv":
        (source / stray).parent.mkdir(exist_ok=True)
        (source / stray).touch()
    # This builds the wheel from the sdist, and so checks both.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True)
    code = {path.relative_to(ROOT).as_posix() for path in (ROOT / "skmipl").rglob("*.py")}
    code.add("skmipl/py.typed")
    code |= {path.relative_to(ROOT).as_posix() for path in ROOT.glob("skmipl/report/templates/*")}
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == code
        assert any(name.endswith("/LICENSE") for name in wheel.namelist())
    with tarfile.open(next(source.glob("dist/*.tar.gz"))) as sdist:
        names = {member.name.partition("/")[2] for member in sdist if member.isfile()}
    others = {name for name in names - code if ".egg-info/" not in name}
    assert others == {
        "LICENSE",
        "MANIFEST.in",
        "PKG-INFO",
        "README.md",
        "pyproject.toml",
        "setup.cfg",
    }


def test_the_oldest_versions_that_are_tested_are_those_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = map(Requirement, [*project["dependencies"], *extras["slides"]])
    bounds = {r.name: str(r.specifier).replace(">=", "==") for r in declared if r.name != "torch"}
    pinned = (ROOT / "constraints-oldest.txt").read_text(encoding="utf-8").splitlines()
    assert {name + bound for name, bound in bounds.items()} <= set(pinned)
