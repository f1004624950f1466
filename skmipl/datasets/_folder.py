"""Lazy bags from a folder with one file of features for each."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._tables.columns import RULES, Columns
from skmipl._tables.roster import Roster
from skmipl._tables.sheet import Column
from skmipl._utils import rules as rule
from skmipl._utils.files import MAX_BYTES, check_size
from skmipl._utils.messages import by_reason, name_items, option
from skmipl._utils.parallel import run_each
from skmipl.bags import Bags
from skmipl.bags._array_files import FORMATS, open_arrays
from skmipl.bags._convert import check_instance_axes
from skmipl.bags._layout import chunk_size
from skmipl.bags._lazy import FileStore, name_origin
from skmipl.bags._origin import common_origin, describe_origin
from skmipl.datasets._cohort import Cohort
from skmipl.datasets._folder_csv import TEXT_FORMATS, TextBags
from skmipl.datasets._folder_files import find_table, list_files, pair_files
from skmipl.datasets._loading import (
    NOT_FINITE,
    class_names,
    make_cohort,
    make_legend,
    read_labels,
    sharing_options,
)

_AT_ONCE = 500  # files in one job
_RULES = RULES | {"key": rule.TEXT, "suffix": rule.one_of(*FORMATS, *TEXT_FORMATS) | rule.NONE}


@sharing_options
def load_bag_folder(
    folder: str | PathLike[str],
    labels: Any = "labels.csv",
    *,
    bag_id: Column = "auto",
    label: Any = "auto",
    key: str = "features",
    suffix: str | None = None,
    features: Any = None,
    header: bool | str = "auto",
    clinical: Any = None,
    group: Column | None = "auto",
    site: Column | None = "auto",
    by_group: bool = False,
    votes: Any = None,
    annotator: Column = "auto",
    codes: Any = None,
    corrections: Any = None,
    classes: Any = None,
    separator: str | None = ";",
    multi_label: bool = False,
    sheet: str | None = None,
    decimal: str = "auto",
    encoding: str | None = None,
    on_error: str = "raise",
    allow_nan: bool = False,
    max_bytes: float = MAX_BYTES,
) -> Cohort:
    """Open a folder with one file of features per bag, as lazy bags.

    Only the shapes are read now, so the folder may be larger than memory. The tile coordinates
    of CLAM, TRIDENT, STAMP and slideflow become the bags' ``regions``. CSV files are read whole.

    Parameters
    ----------
    folder : path
        Holds a file ``<id><suffix>`` per bag, itself or in ``h5_files``, ``pt_files`` or one
        ``features_<encoder>``.
    labels : DataFrame, path or None, default="labels.csv"
        The labels or votes of each bag, in any format of :func:`load_bag_table`. A relative path
        is tried in ``folder`` first. Files without a row are ignored. None opens every file.
    bag_id : str or int, default="auto"
        The column of ids. "auto" looks for ``slide_id``, ``slide``, ``bag_id``, ``bag``,
        ``id`` or ``filename``. An id may be the name or the path of the raw file.
    label : str, int, list or None, default="auto"
        The column of labels or candidate sets. Or a list of such columns, or of columns of ticks,
        one per class. "auto" looks for ``label``, ``labels``, ``candidates`` or ``class``, or
        else takes all other columns if they hold only ticks. None reads no labels.
    key : str, default="features"
        The array to read from a file that names its arrays.
    suffix : {".h5", ".hdf5", ".pt", ".npy", ".npz", ".csv", ".tsv"}, default=None
        The files to read, if a bag has several. By default text only if there is nothing else.
    features : list or slice, default=None
        The columns to read from the bags' CSV files, as in :func:`load_bag_table`.
    header : bool or "auto", default="auto"
        Whether the bags' CSV files, or else the table of labels, have a row of names.
    {shared sections}

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skmipl.datasets import load_bag_folder
    >>> labels = pd.DataFrame({"slide_id": ["01", "02"], "label": ["a; b", "b"]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/01.npy", np.zeros((3, 8)))
    ...     np.save(f"{folder}/02.npy", np.zeros((5, 8)))
    ...     slides = load_bag_folder(folder, labels)
    ...     slides.data[1].shape, slides.candidates.tolist()
    ((5, 8), [[1, 1], [0, 1]])
    """
    rule.check_arguments("load_bag_folder", _RULES, options := dict(locals()))
    root = Path(folder).expanduser().resolve()
    columns, legend = Columns.of(options), make_legend(options)
    labels, clinical = find_table(root, labels, "labels"), find_table(root, clinical, "clinical")
    tables = labels, clinical, codes, corrections
    files = list_files(root, suffix, [t for t in tables if isinstance(t, str | PathLike)])
    example = files[min(files)][0]
    text = TextBags.of(example, features, decimal, columns)
    if labels is not None:
        own = replace(columns, header="auto") if text else columns
        roster = read_labels(labels, clinical, own, legend, list(files))
    elif clinical is None:
        roster = Roster(np.array(sorted(files)))
    else:
        raise ValueError(
            f"{option('clinical')} needs a table of slides and patients, as {option('labels')}."
        )
    paths = pair_files(roster, files)
    roster.refuse_doubts(legend)  # before the files are opened, which may take minutes
    where = folder if paths else f"{folder} (read for files like {example.name})"

    is_checked = on_error == "drop" and not allow_nan
    if text:
        text.classes = class_names(roster, legend)
        found = _try_each(lambda bag, path: text.read(bag, path, is_checked), paths.items())
    else:
        found = _inspect_all(paths, key, max_bytes, is_checked)
    for bag in [bag for bag, outcome in found.items() if isinstance(outcome, str)]:
        roster.blame([bag], found.pop(bag))
    origin = _one_origin({bag: origin for bag, (*_, origin) in found.items()}, folder)
    widths = Counter(shape[1:] for shape, *_ in found.values())
    usual = max(widths, key=widths.__getitem__, default=())
    for bag, fault in (text.misnamed() if text else {}).items():
        roster.blame([bag], fault)
    for bag, (shape, *_) in found.items():
        if shape[1:] != usual:
            roster.blame([bag], f"its instances have shape {shape[1:]}, but most have {usual}")
    roster.report(where, on_error)

    kept = roster.ids[roster.kept].tolist()
    if text:
        data = text.join(kept, allow_nan)
    else:
        sizes = np.array([found[bag][0][0] for bag in kept])
        kind = usual, np.result_type(*{found[bag][1] for bag in kept}).name
        names = [str(paths[bag]) for bag in kept]
        data = Bags._over(FileStore(names, sizes, key, max_bytes, kind, kind, origin=origin), sizes)
        data._is_finite = is_checked
    return make_cohort(data, roster, legend, root if labels is None else labels, options)


def _one_origin(origins: dict[str, str | None], folder: Any) -> str | None:
    """Refuse to mix encoders or scales, which a classifier would learn to tell apart."""
    bags = by_reason(origins)
    if (common := common_origin(bags)) is None and len(bags) > 1:
        lines = (f"\n- {name_items('id', ids, 3)}: {name_origin(o)}." for o, ids in bags.items())
        raise ValueError(
            f"{folder} mixes features that cannot be compared:{''.join(lines)}\nExtract all in "
            "the same way."
        )
    return common


def _try_each(
    read: Callable[[str, Path], Any], paths: Iterable[tuple[str, Path]]
) -> dict[str, Any]:
    """Return for each bag what was read, or as text why nothing was."""
    found = {}
    for bag, path in paths:
        try:
            found[bag] = read(bag, path)
        except ValueError as error:
            found[bag] = str(error).rstrip(".")
    return found


def _inspect_all(paths: dict[str, Path], *how: Any) -> dict[str, Any]:
    """Open the files of a large folder in as many jobs as joblib is configured for."""
    items = list(paths.items())
    calls = [(items[start : start + _AT_ONCE],) for start in range(0, len(items), _AT_ONCE)]
    read, n_jobs = partial(_inspect, *how), None if len(calls) > 1 else 1
    parts = dict(run_each(_try_each, [read] * len(calls), calls, n_jobs, "Opening"))
    if died := [part for part in parts.values() if isinstance(part, Exception)]:
        raise ChildProcessError(f"A worker died while it opened the files: {died[0]}")
    return {bag: found for number in sorted(parts) for bag, found in parts[number].items()}


def _inspect(
    key: str, max_bytes: float, is_checked: bool, bag: str, path: Path
) -> tuple[tuple[int, ...], np.dtype, str | None]:
    """Return the shape, type and origin of the features in a file, and perhaps check the values."""
    with open_arrays(path, max_bytes) as arrays:
        array = arrays.find(key)
        if not hasattr(array, "dtype") or (dtype := array.dtype).kind not in "biuf":
            raise ValueError("its features are not an array of real numbers")
        if (shape := tuple(array.shape or ()))[:1] == (0,):
            raise ValueError(f"it has no instances, with shape {shape}")
        if len(shape) == 1:
            raise ValueError(
                f"it holds one vector of shape {shape}, as for a whole slide, not a bag"
            )
        check_instance_axes(shape, "it")
        check_size(prod(shape) * dtype.itemsize, max_bytes)
        step = chunk_size(shape[1:])
        for start in range(0, shape[0] * is_checked, step):
            if not np.isfinite(array[start : start + step]).all():
                raise ValueError(NOT_FINITE)
        return shape, dtype, describe_origin(arrays.record)
