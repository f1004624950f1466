"""Write the tables that derive from others: the estimators, and the README's headline."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
from pages import DOCS, markdown_table, write_table

import skmipl

RESULTS = Path(__file__).parent / "results"
ABILITIES = {
    "instance_scores": "evidence",
    "predict_instances": "instance labels",
    "from_paper": "`from_paper`",
}


def describe(cls):
    text = inspect.getdoc(cls)
    reference = " ".join(text.partition("References\n----------\n")[2].split("\n\n")[0].split())
    venue = re.search(r'", (.*?\d{4})', reference)
    offers = [title for name, title in ABILITIES.items() if hasattr(cls, name)]
    offers += ["GPU"] * hasattr(cls, "device")
    summary = text.splitlines()[0].rstrip(".")
    return [f"`{cls.__name__}`", summary, venue[1] if venue else "Ours", ", ".join(offers)]


def estimators(family):
    rows = [describe(getattr(family, name)) for name in sorted(family.__all__)]
    return markdown_table(["Estimator", "Idea", "Published", "Offers"], rows)


def headline():
    sets, rows = ["MNIST", "FMNIST", "Birdsong", "SIVAL6"], []
    for name, suite in ("MIPLClassifier", "default"), ("ELIMIPLClassifier", "elimipl"):
        records = list(map(json.loads, (RESULTS / f"{suite}.jsonl").read_text().splitlines()))
        for r in 1, 3:
            cells = ([x for x in records if x["dataset"] == f"{s} r={r}"] for s in sets)
            means = (np.mean([next(iter(x["scores"].values())) for x in cell]) for cell in cells)
            rows.append([f"`{name}()`", r, *(f"{mean:.3f}" for mean in means)])
    return markdown_table(["", "False candidates", *sets], rows)


def tables():
    """Yield the page, the name and the text of each table."""
    yield DOCS.parent / "README.md", "headline", headline()
    for family in "mipl", "pll", "mil", "spmll":
        yield DOCS / "choosing.md", family, estimators(getattr(skmipl, family))


if __name__ == "__main__":
    for page, name, table in tables():
        write_table(name, table, page)
