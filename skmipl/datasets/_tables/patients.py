"""From slides to patients: their clinical table, and one bag for each."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._utils.files import naming
from skmipl._utils.messages import name_items
from skmipl.datasets._tables.columns import USUAL, Columns, Labelled
from skmipl.datasets._tables.sheet import plain_name


def join_clinical(columns: Columns, slide_table: Any, clinical: Any, header: Any) -> Labelled:
    """Give each slide the labels and the site of its patient."""
    own, theirs = replace(columns, label=None), replace(columns, group=None)
    if isinstance(columns.site, str) and columns.site != "auto":  # either table may hold it
        with naming(slide_table, "the table of labels"):
            is_here = plain_name(columns.site) in map(
                plain_name, own.open(slide_table, header).names
            )
        (theirs if is_here else own).site = None
    elif columns.site != "auto":
        own.site = None
    slides = own.read_label_table(slide_table, header)
    if slides.groups is None:
        raise ValueError("To join clinical, the table of slides needs a column of patients.")
    names = [columns.group] if isinstance(columns.group, str) else []
    patients = theirs.read_label_table(clinical, "auto", [*names, *USUAL["group"]])
    rows = {patient: row for row, patient in enumerate(patients.ids.tolist())}
    faults = {
        slide: patients.faults.get(patient, "its patient is not in the clinical table")
        for slide, patient in zip(slides.ids.tolist(), slides.groups.tolist(), strict=True)
        if patient not in rows or patient in patients.faults
    }
    chosen = [rows.get(patient, 0) for patient in slides.groups.tolist()]
    sets, sites = (v if v is None else v[chosen] for v in (patients.candidates, patients.sites))
    sites = sites if slides.sites is None else slides.sites
    return replace(
        patients, ids=slides.ids, groups=slides.groups, candidates=sets, sites=sites, faults=faults
    )


def by_patient(slides: Bunch) -> Bunch:
    """Merge the slides of each group, which must agree in their labels."""
    if (groups := slides.groups) is None:
        raise ValueError("by_group=True needs a column of groups, such as patient, in the labels.")
    _, first, which = np.unique(groups, return_index=True, return_inverse=True)
    labels = slides.target if slides.candidates is None else slides.candidates
    if labels is not None and (differs := (labels != labels[first][which]).any(axis=1)).any():
        raise ValueError(
            f"The slides of the {name_items('group', np.unique(groups[differs]))} have different "
            "labels, so they cannot form one bag."
        )
    first.sort()
    per_bag = "candidates", "target", "groups", "sites"
    merged = {name: slides[name][first] for name in per_bag if slides[name] is not None}
    return Bunch(**slides | merged | {"ids": groups[first], "data": slides.data.merge(groups)})
