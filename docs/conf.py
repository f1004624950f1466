"""Build the manual with `make docs`. Nothing here uses the network."""

import importlib
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx_gallery.sorting import ExplicitOrder

import skmipl

project, release = "skmipl", skmipl.__version__
author = copyright = "The skmipl developers"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_math_renderer = "mathml"  # browsers draw it, so the pages need no script from elsewhere
html_title = "skmipl"
html_show_sourcelink = False
html_theme_options = {"header_links_before_dropdown": 6}
html_sidebars = {"index": []}

SECTIONS = ["start", "images", "elimipl", "neighbours"]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "subsection_order": ExplicitOrder([f"../examples/{name}" for name in SECTIONS]),
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "capture_repr": (),
}

API = """
    bags ensemble mipl pll mil spmll miml bag_generators preprocessing datasets model_selection
    metrics crowd uncertainty inspection study slides report exceptions base nn testing
"""


def is_inherited(app, kind, name, member, skip, options):
    """Leave out scikit-learn's many methods, and the defaults of parameters."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    ours = str(getattr(function, "__module__", "")).startswith("skmipl")
    return skip or not ours


def write_api():
    """List every public name, so that none can be forgotten."""
    parts = ["API\n===\n\nEstimators, transformers and ``Bags`` also import from ``skmipl``.\n"]
    for name in API.split():
        module = importlib.import_module(f"skmipl.{name}")
        listed = "".join(f"   {public}\n" for public in module.__all__)
        parts.append(
            f"{module.__name__}\n{'-' * len(module.__name__)}\n\n{module.__doc__}\n\n"
            f".. currentmodule:: {module.__name__}\n\n"
            f".. autosummary::\n   :toctree:\n   :nosignatures:\n\n{listed}"
        )
    (folder := Path(__file__).with_name("generated")).mkdir(exist_ok=True)
    (folder / "api.rst").write_text("\n".join(parts), encoding="utf-8")


def write_math(writer, node):
    """Render a formula as MathML."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def setup(app):
    """Connect the functions above."""
    app.connect("autodoc-skip-member", is_inherited)
    write_api()
    app.add_html_math_renderer("mathml", (write_math, None), (write_math, None))
