"""Weka's relational bags and Mulan's multi-label tables."""

import re
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from sklearn.utils import Bunch

from skmipl._labels.matrix import named_candidates
from skmipl._utils.files import MAX_BYTES, naming, read_bytes, reporting_damage
from skmipl._utils.messages import name_items
from skmipl._utils.rules import POSITIVE_INT
from skmipl.bags import Bags
from skmipl.datasets._arff_syntax import Attribute, Table, read_arff


def load_arff(
    path: str | PathLike[str],
    *,
    labels: Any = None,
    encoding: str | None = None,
    max_bytes: float = MAX_BYTES,
) -> Bunch:
    """Load an ARFF file of bags or of a table: dense or sparse, plain or gzipped.

    Parameters
    ----------
    path : path
        The file. One with a relational attribute holds bags, as in Weka.
    labels : int, str, path or list of str, default=None
        The 0/1 columns of a multi-label file: how many at the end, Mulan's XML file, or their
        names. By default those of MEKA's "-C n", or of the XML file of the same name, less any
        "-train", "-test" or "-sparse". Without one, or given just its name, the last column is
        the only label.
    encoding : str, default=None
        By default UTF-8, UTF-16 or, with a warning, Windows-1252.
    max_bytes : int, default=4294967296
        A file that would unpack to more is refused.

    Returns
    -------
    Bunch
        ``data`` (:class:`~skmipl.bags.Bags` or a dense table), ``feature_names``, ``classes``
        and ``ids`` (or None). With one label, ``target`` holds it and ``candidates`` is its
        0/1 matrix. With several, ``target`` is the 0/1 matrix and ``candidates`` is None. A
        missing entry of it is NaN, as is a missing feature. A nominal feature keeps its values if
        they are numbers, and otherwise becomes one 0/1 column for each.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skmipl.datasets import load_arff
    >>> lines = ["@attribute x real", "@attribute class {no,yes}", "@data", "0.5,yes"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (file := pathlib.Path(folder, "tiny.arff")).write_text(chr(10).join(lines))
    ...     load_arff(file).target.tolist()
    ['yes']
    """
    path = Path(path).expanduser()
    with naming(path):
        table = read_arff(path, max_bytes, encoding)
        several = _label_columns(table, path, labels)
        columns = several or [len(table.attributes) - 1]
        others = [index for index in range(len(table.attributes)) if index not in columns]
        return Bunch(**_examples(table, others), **_labels(table, columns, bool(several)))


def _label_columns(table: Table, path: Path, labels: Any) -> list[int]:
    names = [attribute.name for attribute in table.attributes]
    if labels is None and (meka := re.search(r":.*-C (-?\d+)", table.relation)):
        count = int(meka[1])
        labels = names[:count] if count > 0 else names[count:]
    if isinstance(labels, str) and labels == names[-1]:
        return []
    if isinstance(labels, np.ndarray) or (isinstance(labels, str) and labels in names):
        labels = np.atleast_1d(labels).tolist()
    if labels is None:
        stem = re.sub(r"([-_](train|test|sparse))*\.arff(\.gz)?$", "", path.name, flags=re.I)
        if not (labels := path.with_name(f"{stem}.xml")).is_file():
            if len(names) > 2 and all(set(a.values) == {"0", "1"} for a in table.attributes[-2:]):
                raise ValueError(
                    "it ends in several 0/1 columns, and labels among them would leak into the "
                    f"features. Pass their number as labels=, or labels={names[-1]!r} if that is "
                    "the only one"
                )
            return []
    if isinstance(labels, str | PathLike):
        content = read_bytes(Path(labels).expanduser())
        with reporting_damage(f"{labels} is not XML"):
            elements = ElementTree.fromstring(content).iter()
        labels = [element.get("name") for element in elements if element.tag.endswith("label")]
    if POSITIVE_INT.allows(labels) and labels < len(names):
        return list(range(len(names) - labels, len(names)))
    if not isinstance(labels, list | tuple) or not labels:
        raise ValueError(f"labels must name or count some of {len(names)} columns; got {labels!r}")
    if unknown := [name for name in labels if name not in names]:
        raise ValueError(f"it has no {name_items('column', unknown)}.")
    return sorted(set(map(names.index, labels)))


def _labels(table: Table, columns: list[int], several: bool) -> dict[str, Any]:
    attributes = [table.attributes[column] for column in columns]
    if not several and attributes[0].kind != "nominal":
        raise ValueError(f"its last column, {attributes[0].name!r}, is not a nominal class.")
    codes = _numbers(table, columns)
    _check_rows(table, np.isnan(codes).min(axis=1), "a label is missing")
    if several:
        values = np.hstack([_features(codes[:, [i]], [a])[0] for i, a in enumerate(attributes)])
        if values.shape != codes.shape:
            raise ValueError("its label columns must be numeric, or declared as {0,1}.")
        unknown = np.isnan(values)
        values = np.where(values == -1, 0, values) if values.all() else values
        faulty = ~(np.isin(values, (0, 1)) | unknown).all(axis=1)
        _check_rows(table, faulty, "a label is not 0 or 1")
        names = np.array([attribute.name for attribute in attributes])
        target = values if unknown.any() else named_candidates(values, names)
        return {"target": target, "candidates": None, "classes": names}
    classes = np.array(list(attributes[0].values))
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in classes):
        classes = classes.astype(np.int64)
    candidates = named_candidates(codes == np.arange(len(classes)), classes)
    return Bunch(target=classes[codes[:, 0].astype(int)], candidates=candidates, classes=classes)


def _examples(table: Table, columns: list[int]) -> dict[str, Any]:
    def of_kind(*kinds: str) -> list[int]:
        return [column for column in columns if table.attributes[column].kind in kinds]

    relations = of_kind("relational")
    keys = of_kind("string", "nominal", "numeric") if relations else of_kind("string")
    if len(relations) > 1 or len(keys) > 1 or columns == keys:
        raise ValueError(
            "expected features or one relation, at most one identifier, and the labels. If there "
            "are several labels, pass labels=."
        )
    ids = None
    if keys:
        values, codes = list(table.attributes[keys[0]].values), _numbers(table, keys)[:, 0]
        _check_rows(table, np.isnan(codes), "the identifier is missing")
        ids = np.array([values[int(code)] if values else f"{code:.15g}" for code in codes])
    if not relations:
        kept = of_kind("numeric", "nominal")
        data, names = _features(_numbers(table, kept), [table.attributes[c] for c in kept])
        return {"data": data, "feature_names": names, "ids": ids}
    bags = [row[relations[0]] for row in table.rows]
    _check_rows(table, np.array([np.ndim(bag) != 2 for bag in bags]), "the bag is empty or missing")
    data, names = _features(np.concatenate(bags), table.attributes[relations[0]].members)
    named = Bags.from_instances(data, [len(bag) for bag in bags], ids=ids)
    named._names = names.astype(object)
    return {"data": named, "feature_names": names, "ids": ids}


def _numbers(table: Table, columns: list[int]) -> np.ndarray:
    return np.array([[row[column] for column in columns] for row in table.rows], dtype=float)


def _features(codes: np.ndarray, attributes: list[Attribute]) -> tuple[np.ndarray, np.ndarray]:
    """Return numeric columns and their names."""
    columns, names = [], []
    for column, attribute in zip(codes.T[..., None], attributes, strict=True):
        if attribute.kind == "numeric":
            columns.append(column)
            names.append(attribute.name)
            continue
        indicators = np.where(np.isnan(column), np.nan, column == np.arange(len(attribute.values)))
        try:
            columns.append(indicators @ [[float(value)] for value in attribute.values])
            names.append(attribute.name)
        except ValueError:
            columns.append(indicators)
            names += [f"{attribute.name}={value}" for value in attribute.values]
    return np.hstack(columns), np.array(names)


def _check_rows(table: Table, faulty: Any, problem: str) -> None:
    if faulty.any():
        raise ValueError(f"{problem} in {name_items('line', np.array(table.lines)[faulty])}.")
