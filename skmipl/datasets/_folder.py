"""Lazy bags from a folder with one file of features for each."""

import re
import unicodedata
from collections import Counter
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl import _rules as rule
from skmipl._files import MAX_BYTES, check_size
from skmipl._messages import name_items
from skmipl.bags import Bags
from skmipl.bags._array_files import FORMATS, open_arrays
from skmipl.bags._convert import check_instance_axes
from skmipl.bags._lazy import FileStore
from skmipl.bags._tiles import INDEX_SUFFIX
from skmipl.datasets._sheet import Column
from skmipl.datasets._sheet_columns import RULES, Columns, Labelled, report

_RULES = RULES | {"key": rule.TEXT, "suffix": rule.one_of(*FORMATS) | rule.NONE}
_LAYOUTS = ("h5_files", "pt_files", "features_*", "*/features_*")  # CLAM's, then TRIDENT's
_SUFFIX = re.compile(r"\.(svs|tiff?|ndpi|mrxs|scn|czi|png|jpe?g|h5|hdf5|pt|np[yz])$", re.IGNORECASE)


def load_bag_folder(
    folder: str | PathLike[str],
    labels: Any = "labels.csv",
    *,
    bag_id: Column = "auto",
    label: Any = "auto",
    group: Column | None = "auto",
    classes: Any = None,
    separator: str | None = ";",
    header: bool | str = "auto",
    key: str = "features",
    suffix: str | None = None,
    on_error: str = "raise",
    max_bytes: float = MAX_BYTES,
) -> Bunch:
    """Open a folder with one file of features per bag, as lazy bags.

    Only the shapes are read now, so the folder may be larger than memory. The layouts of CLAM,
    TRIDENT and slideflow are recognised, and their tile coordinates become the bags' ``regions``.

    Parameters
    ----------
    folder : path
        Holds ``<id>.h5``, ``.pt``, ``.npy`` or ``.npz``, itself or in ``h5_files``,
        ``pt_files`` or one ``features_<encoder>``.
    labels : DataFrame, path or None, default="labels.csv"
        A table with one row per bag, in any format of :func:`load_bag_table`. A relative path
        is tried in ``folder`` first. Files without a row are ignored. None opens every file,
        without labels.
    bag_id : str or int, default="auto"
        The column of ids. "auto" looks for ``slide_id``, ``slide``, ``bag_id``, ``bag`` or
        ``id``. An id may end like a slide's file, as in ``.svs``.
    label : str, int, list or None, default="auto"
        The column of labels or candidate sets, or a list of 0/1 columns, one per class. "auto"
        looks for ``label``, ``labels``, ``candidates`` or ``class``, or else takes all other
        columns if they hold only 0 and 1. None reads no labels.
    group : str, int or None, default="auto"
        The column of groups that a split must not divide. "auto" looks for ``case_id``,
        ``patient``, ``patient_id`` or ``case``.
    classes : array-like of shape (n_classes,), default=None
        Fixes the label space and its order. Cells match whatever their case. By default labels
        are sorted, and are whole numbers if all of them spell one.
    separator : str or None, default=";"
        What stands between the candidates in a cell.
    header : bool or "auto", default="auto"
        Whether the table has a row of names, if its columns are given by position.
    key : str, default="features"
        The array to read from a file that names its arrays.
    suffix : {".h5", ".hdf5", ".pt", ".npy", ".npz"}, default=None
        The files to read, if a bag has several.
    on_error : {"raise", "drop"}, default="raise"
        What to do with bags whose files are missing, empty, truncated or of another width.
    max_bytes : int, default=4294967296
        A file that would unpack to more is refused.

    Returns
    -------
    Bunch
        ``data`` (lazy :class:`~skmipl.bags.Bags`, in the order of the table), ``candidates``
        (a 0/1 matrix of shape ``(n_bags, n_classes)``), ``classes``, ``target`` (the labels if
        all are exact), ``ids`` and ``groups`` (as text), and ``dropped`` (the reason for each id
        left out). What the table lacks is None.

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
    rule.check_arguments("load_bag_folder", _RULES, locals())
    root = Path(folder).expanduser().resolve()
    files = _list_files(root, [suffix] if suffix else list(FORMATS))
    if labels is None:
        bags = Labelled(np.array(sorted({path.stem for paths in files.values() for path in paths})))
    else:
        columns = Columns(bag_id, label, group, classes, separator)
        bags = columns.read_label_table(_find_table(root, labels), header, max_bytes)

    found, faults = {}, {}
    for bag in bags.ids.tolist():
        try:
            path = _file_of(bag, files)
            found[bag] = path, *_inspect(path, key, max_bytes)
        except ValueError as error:
            faults[bag] = str(error).rstrip(".")
    widths = Counter(shape[1:] for _, shape, _ in found.values())
    uses = Counter(path for path, _, _ in found.values())
    usual = max(widths, key=widths.__getitem__, default=())
    for bag, (path, shape, _) in found.items():
        if shape[1:] != usual:
            faults[bag] = f"its instances have shape {shape[1:]}, but most have {usual}"
        elif uses[path] > 1:
            faults[bag] = f"several ids stand for {path.name}"
    report(faults, len(bags.ids), folder, on_error)

    paths, shapes, dtypes = zip(*(found[bag] for bag in found if bag not in faults), strict=True)
    sizes, dtype = np.array([shape[0] for shape in shapes]), np.result_type(*set(dtypes)).name
    store = FileStore(list(map(str, paths)), sizes, key, max_bytes, (usual, dtype), (usual, dtype))
    kept = [bag not in faults for bag in bags.ids.tolist()]
    return bags.bunch(kept, data=Bags._over(store, sizes), dropped=faults)


def _list_files(root: Path, suffixes: list[str]) -> dict[str, list[Path]]:
    """Return the files by their names in lower case. Ids are only ever looked up here."""

    def files_in(folder: Path) -> list[Path]:
        paths = (p for p in folder.iterdir() if p.suffix.lower() in suffixes)
        return [p for p in paths if p.name[0] != "." and not p.name.endswith(INDEX_SUFFIX)]

    paths = files_in(root)  # perhaps only a few strays
    for layout in _LAYOUTS:
        folders = sorted(
            p for p in root.glob(layout) if p.is_dir() and len(files_in(p)) > len(paths)
        )
        if len(folders) > 1:
            names = name_items("folder", (str(p.relative_to(root)) for p in folders))
            raise ValueError(f"{root} has features in the {names}. Pass one of them.")
        if folders:
            paths = files_in(folders[0])
            break
    if not paths:
        raise FileNotFoundError(f"{root} holds no files that end in {' or '.join(suffixes)}.")
    files: dict[str, list[Path]] = {}
    for path in paths:
        files.setdefault(_folded(path.stem), []).append(path)
    return files


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores accents apart


def _find_table(root: Path, labels: Any) -> Any:
    if not isinstance(labels, str | PathLike):
        return labels
    places = [root / Path(labels).expanduser(), Path(labels).expanduser().absolute()]
    places += [path for path in root.iterdir() if _folded(path.name) == _folded(str(labels))]
    if (table := next(filter(Path.is_file, places), None)) is None:
        raise FileNotFoundError(
            f"There is no table of labels {str(labels)!r} in {root} or the working directory. "
            "Pass its path as labels=, or None to open the files without labels."
        )
    return table


def _file_of(bag: str, files: dict[str, list[Path]]) -> Path:
    stem = bag if _folded(bag) in files else _SUFFIX.sub("", bag)
    if not (alike := files.get(_folded(stem))):
        raise ValueError("the folder has no such file")
    alike = [p for p in alike if p.name == bag] or [p for p in alike if p.stem == stem] or alike
    if len(alike) > 1:
        kinds = " and ".join(sorted(path.suffix for path in alike))
        raise ValueError(f"it has several files, ending in {kinds}. Choose with suffix=")
    return alike[0]


def _inspect(path: Path, key: str, max_bytes: float) -> tuple[tuple[int, ...], np.dtype]:
    """Return the shape and type of the features in a file."""
    with open_arrays(path, max_bytes) as arrays:
        array = arrays.find(key)
        if not hasattr(array, "dtype") or array.dtype.kind not in "biuf":
            raise ValueError("its features are not an array of real numbers")
        shape, dtype = tuple(array.shape or ()), array.dtype
    if shape[:1] == (0,):
        raise ValueError(f"it has no instances, with shape {shape}")
    if len(shape) == 1:
        raise ValueError(f"it holds one vector of shape {shape}, as for a whole slide, not a bag")
    if len(shape) not in (2, 4):
        raise ValueError(f"it has shape {shape}; expected (n_instances, n_features)")
    check_instance_axes(shape, "it")
    check_size(prod(shape) * dtype.itemsize, max_bytes)
    return shape, dtype
