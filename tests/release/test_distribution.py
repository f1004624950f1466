"""The wheel and the sdist, and the package without its extras."""

import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]

WITHOUT_EXTRAS = """
import importlib.machinery, pathlib, sys

finder, find = importlib.machinery.PathFinder, importlib.machinery.PathFinder.find_spec
finder.find_spec = lambda name, *rest: None if name in sys.argv[1:] else find(name, *rest)
import numpy as np, skmipl
from skmipl import datasets, inspection, model_selection, testing

assert "wheel" in skmipl.__file__
for name in skmipl.__all__:
    getattr(skmipl, name)
bags = datasets.make_mipl_bags(n_bags=30, random_state=0)
model = skmipl.MIPLClassifier(max_epochs=1).fit(bags.data, bags.candidates)
model_selection.compare({"a": model}, {"b": bags}, 2, verbose=0).to_markdown()
np.save("a.npy", bags.data[0])
model.predict(datasets.load_bag_folder(".", None).data)
skmipl.Row().transform(np.ones((1, 16, 16, 3)))
pathlib.Path("a.h5").write_text("a,b")
for extra, use in [
    ("plot", lambda: inspection.EvidenceDisplay.from_estimator(model, bags.data)),
    ("io", lambda: datasets.load_bag_table("a.h5")),
    ("io", lambda: datasets.load_bag_folder(".", None, suffix=".h5")),
    ("io", lambda: skmipl.Row().transform(["a.h5"])),
    ("vision", lambda: skmipl.Patches(encoder="a/b").transform(np.ones((1, 16, 16, 3)))),
]:
    try:
        use()
    except ImportError as error:
        assert f'pip install "skmipl[{extra}]"' in str(error), error
    else:
        raise AssertionError(extra)
"""
EXTRAS = "PIL matplotlib pandas h5py pyarrow openpyxl xlrd transformers skops distributed pytest"


def test_what_is_built_holds_the_package_and_no_data_and_needs_no_extra(tmp_path):
    ignored = shutil.ignore_patterns(".*", "data", "_build", "build", "dist", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    for stray in "benchmarks/data/set.mat", "skmipl/datasets/set.npz", "tests/set.csv":
        (source / stray).parent.mkdir(exist_ok=True)
        (source / stray).touch()
    # This builds the wheel from the sdist, and so checks both.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True)
    code = {path.relative_to(ROOT).as_posix() for path in (ROOT / "skmipl").rglob("*.py")}
    code.add("skmipl/py.typed")
    code |= {f"skmipl/report/templates/report.{kind}" for kind in ("html", "css", "js")}
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == code
        assert any(name.endswith("/LICENSE") for name in wheel.namelist())
        wheel.extractall(tmp_path / "wheel")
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
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *EXTRAS.split()]
    subprocess.run(command, cwd=tmp_path / "wheel", check=True)


def test_the_oldest_versions_that_are_tested_are_those_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = map(
        Requirement, [*project["dependencies"], *extras["io"], *extras["plot"], *extras["vision"]]
    )
    bounds = {r.name: str(r.specifier).replace(">=", "==") for r in declared if r.name != "torch"}
    pinned = (ROOT / "constraints-oldest.txt").read_text(encoding="utf-8").splitlines()
    assert {name + bound for name, bound in bounds.items()} <= set(pinned)
