"""The layouts of the multi-instance benchmarks: PRTools data sets and two-column cell arrays."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._labels.groups import number_groups
from skmipl._labels.parsing import parse_labels
from skmipl._utils.messages import name_items, warn
from skmipl.bags import Bags
from skmipl.bags._convert import as_numbers
from skmipl.bags._layout import first_rows
from skmipl.datasets._matlab import find, one_based
from skmipl.exceptions import DataWarning


def read_labelled_bags(variables: dict[str, Any]) -> Bunch | None:
    """Return bags with one label each, or None if the file has another layout."""
    objects = [v for v in variables.values() if {"data", "nlab"} <= set(v.dtype.names or ())]
    cells = find(variables, "data")
    if objects:
        bags, labels = _read_prtools(objects[0].flat[0])
    elif cells is not None and cells.dtype == object and cells.shape[1:] == (2,):
        bags = Bags(cells[:, 0])
        given = [as_numbers(c, f"the label of bag {i}").ravel() for i, c in enumerate(cells[:, 1])]
        if odd := [index for index, label in enumerate(given) if len(label) != 1]:
            raise ValueError(f"there is not exactly one label for {name_items('bag', odd)}.")
        labels = np.concatenate(given)
    else:
        return None
    candidates, classes = parse_labels(labels)
    columns, classes = candidates.argmax(axis=1), classes.astype(np.int64)
    data = _without_label_column(bags, columns)
    return Bunch(data=data, candidates=candidates, target=classes[columns], classes=classes)


def _read_prtools(dataset: Any) -> tuple[Bags, np.ndarray]:
    instances, labels = as_numbers(dataset["data"], "'data'"), one_based(dataset["nlab"], "'nlab'")
    ident: Any = dataset["ident"] if "ident" in dataset.dtype.names else np.empty(0)
    if "milbag" not in (ident.dtype.names or ()):
        raise ValueError("its PRTools data set has no bag identifiers, 'ident.milbag'.")
    owner = number_groups(ident.flat[0]["milbag"].ravel())
    if not len(owner) == len(labels) == len(instances):
        raise ValueError("its instances, labels and bag identifiers differ in number.")
    order, sizes = owner.argsort(kind="stable"), np.bincount(owner)
    # Labels may be those of the instances, and then the highest is the bag's.
    highest = np.maximum.reduceat(labels[order], first_rows(sizes))
    return Bags.from_instances(instances[order], sizes), highest - 1


def _without_label_column(bags: Bags, columns: np.ndarray) -> Bags:
    instances = bags.pack()
    if instances.ndim != 2 or instances.shape[1] < 2 or not columns.any():
        return bags
    values, levels = np.unique(instances[:, -1], return_inverse=True)
    agreement = np.mean(np.maximum.reduceat(levels, first_rows(bags.sizes)) == columns)
    if len(values) != columns.max() + 1 or agreement < 0.99:
        return bags
    warn(
        f"The last of the {instances.shape[1]} features repeats the label of its bag or instance. "
        "It would leak the answer, and was dropped.",
        DataWarning,
    )
    return Bags.from_instances(np.ascontiguousarray(instances[:, :-1]), bags.sizes)
