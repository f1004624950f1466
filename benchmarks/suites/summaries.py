"""The tables that derive from others: the estimators, and the README's headline."""

import inspect
import json
import re
from functools import partial

import numpy as np
from lib import RESULTS
from lib.pages import markdown_table

import skmipl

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
    offers += ["weights"] * getattr(cls, "_takes_weights", False)
    offers += ["GPU"] * hasattr(cls, "device")
    summary = text.splitlines()[0].rstrip(".")
    return [f"`{cls.__name__}`", summary, venue[1] if venue else "Ours", ", ".join(offers)]


def estimators(family):
    classes = (getattr(family, name) for name in sorted(family.__all__))
    rows = [describe(cls) for cls in classes if hasattr(cls, "fit")]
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


def field_headline():
    records = list(map(json.loads, (RESULTS / "field.jsonl").read_text().splitlines()))
    sets = {
        "Kidney": "Kidney slides",
        "PanCancer": "Slides of 25 cancers",
        "ESC10": "Sounds",
        "HayMNIST": "5 digits among 1,000",
    }
    names = {
        "AutoMIPL": "`AutoMIPLClassifier()`",
        "MIPL": "`MIPLClassifier()`",
        "PL-AGGD on the mean": "PL-AGGD on each bag's mean",
    }

    def accuracy(estimator, name):
        own = [r for r in records if (r["estimator"], r["dataset"].split()[0]) == (estimator, name)]
        return f"{np.mean([record['scores']['accuracy'] for record in own]):.3f}"

    rows = [[title, *(accuracy(key, name) for name in sets)] for key, title in names.items()]
    return markdown_table(["", *sets.values()], rows)


TABLES = {"headline": headline, "field-headline": field_headline} | {
    f"estimators-{family}": partial(estimators, getattr(skmipl, family))
    for family in ("ensemble", "mipl", "pll", "mil", "miml", "spmll")
}
