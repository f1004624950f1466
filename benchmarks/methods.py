"""Write the table of methods in docs/mipl.md from their docstrings and signatures."""

import inspect
import re

from pages import DOCS, markdown_table, write_table

from skmipl import mipl


def describe(cls):
    text = inspect.getdoc(cls)
    idea = text.splitlines()[0].removeprefix("Classify bags ").rstrip(".")
    reference = " ".join(text.partition("References\n----------\n")[2].split("\n\n")[0].split())
    venue = re.search(r'", (.*?\d{4})', reference)
    shared = set().union(*(getattr(base, "__dataclass_fields__", ()) for base in cls.__bases__))
    own = [f"`{name}`" for name in cls.__dataclass_fields__ if name not in shared][:5]
    return [f"`{cls.__name__}`", idea, venue[1] if venue else "Ours", ", ".join(own)]


def methods_table():
    rows = [describe(getattr(mipl, name)) for name in sorted(mipl.__all__)]
    return markdown_table(["Estimator", "Classifies bags", "Published", "Main parameters"], rows)


if __name__ == "__main__":
    write_table("mipl-methods", methods_table(), DOCS / "mipl.md")
