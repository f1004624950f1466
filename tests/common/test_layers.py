"""Who may import whom. Imports inside functions, or for type checkers, count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import skmipl

PACKAGE = Path(skmipl.__file__).parent
LAYERS = [
    "exceptions _utils _migrations bags",
    "_labels",
    "_tables _core",
    "nn bag_generators preprocessing datasets metrics model_selection",
    "_training",
    "base",
    "_evidence",
    "mipl pll mil spmll miml uncertainty inspection",
    "ensemble crowd testing",
    "slides report",
    "study",
    "_command __main__",
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names.split()}
FAMILIES = {name for name, height in HEIGHT.items() if height >= HEIGHT["mipl"]} - {"__main__"}
FILES = {
    path.relative_to(PACKAGE.parent).with_suffix("").as_posix().removesuffix("/__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
            module = getattr(node, "module", alias.name).replace(".", "/")
            yield whole if (whole := f"{module}/{alias.name}") in FILES else module


def part_of(file):
    return file.split("/")[1]


IMPORTS = {name: set(imports_of(path)) for name, path in FILES.items() if name != "skmipl"}
EDGES = [(file, other) for file, used in IMPORTS.items() for other in used if other in IMPORTS]
# What old files need lies beside the layers: it may use any, as long as no circle closes.
LIVE = [edge for edge in EDGES if not any("_migrations/" in file for file in edge)]


def test_imports_point_downwards():
    assert not [edge for edge in LIVE if HEIGHT[part_of(edge[1])] > HEIGHT[part_of(edge[0])]]


def test_no_files_import_each_other():
    TopologicalSorter(IMPORTS).prepare()  # which names a circle


def test_no_packages_import_each_other():
    graph = TopologicalSorter()
    for one, other in {(part_of(file), part_of(used)) for file, used in LIVE}:
        if one != other:
            graph.add(one, other)
    graph.prepare()


def test_no_family_reaches_into_the_private_files_of_another():
    crossing = [(file, used) for file, used in LIVE if part_of(file) != part_of(used)]
    assert not [(f, used) for f, used in crossing if part_of(used) in FAMILIES and "/_" in used[7:]]


def test_the_command_uses_only_public_packages_and_the_helpers():
    used = {used for file, used in LIVE if part_of(file) == "_command" and "/_" in used}
    assert not {name for name in used if part_of(name) not in ("_command", "_utils")}


def test_the_building_blocks_are_plain_torch():
    used = {name for file, names in IMPORTS.items() if part_of(file) == "nn" for name in names}
    assert not {name.partition("/")[0] for name in used} & {"sklearn", "skorch"}
