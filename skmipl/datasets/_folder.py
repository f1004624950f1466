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

from skmipl._utils import rules as rule
from skmipl._utils.files import MAX_BYTES, check_size
from skmipl._utils.messages import name_items, warn
from skmipl.bags import Bags
from skmipl.bags._array_files import FORMATS, open_arrays
from skmipl.bags._convert import check_instance_axes
from skmipl.bags._lazy import FileStore
from skmipl.bags._origin import describe_origin
from skmipl.datasets._folder_csv import TEXT_FORMATS, TextBags
from skmipl.datasets._tables.columns import RULES, Columns, Labelled, report
from skmipl.datasets._tables.patients import by_patient, join_clinical
from skmipl.datasets._tables.sheet import Column

_RULES = RULES | {
    "by_group": rule.BOOLEAN,
    "key": rule.TEXT,
    "suffix": rule.one_of(*FORMATS, *TEXT_FORMATS) | rule.NONE,
}
_NO_BAG = re.compile(r"^\.|^~\$|^labels\.[ct]sv$|\.index\.np[yz]$", re.IGNORECASE)
_ENDING = re.compile(r"\.[a-z][a-z\d]{1,6}$", re.IGNORECASE)  # not a number, a letter or a UUID


def load_bag_folder(
    folder: str | PathLike[str],
    labels: Any = "labels.csv",
    *,
    clinical: Any = None,
    by_group: bool = False,
    bag_id: Column = "auto",
    label: Any = "auto",
    group: Column | None = "auto",
    site: Column | None = None,
    classes: Any = None,
    separator: str | None = ";",
    header: bool | str = "auto",
    key: str = "features",
    suffix: str | None = None,
    features: Any = None,
    decimal: str = "auto",
    encoding: str | None = None,
    multi_label: bool = False,
    on_error: str = "raise",
    max_bytes: float = MAX_BYTES,
) -> Bunch:
    """Open a folder with one file of features per bag, as lazy bags.

    Only the shapes are read now, so the folder may be larger than memory. The tile coordinates
    of CLAM, TRIDENT, STAMP and slideflow become the bags' ``regions``. CSV files are read whole.

    Parameters
    ----------
    folder : path
        Holds a file ``<id><suffix>`` per bag, itself or in ``h5_files``, ``pt_files`` or one
        ``features_<encoder>``.
    labels : DataFrame, path or None, default="labels.csv"
        A table with one row per bag, in any format of :func:`load_bag_table`. A relative path
        is tried in ``folder`` first. Files without a row are ignored. None opens every file.
    clinical : DataFrame or path, default=None
        A table with one row per patient. ``label`` and ``site`` then refer to it, and ``labels``
        only says which slide belongs to which patient.
    by_group : bool, default=False
        Whether all files of a group, such as the slides of a patient, form one bag.
    bag_id : str or int, default="auto"
        The column of ids. "auto" looks for ``slide_id``, ``slide``, ``bag_id``, ``bag``,
        ``id`` or ``filename``. An id may end like the raw file, as in ``.svs`` or ``.ome.tiff``.
    label : str, int, list or None, default="auto"
        The column of labels or candidate sets, or a list of 0/1 columns, one per class. "auto"
        looks for ``label``, ``labels``, ``candidates`` or ``class``, or else takes all other
        columns if they hold only 0 and 1. None reads no labels.
    group : str, int or None, default="auto"
        The column of groups that a split must not divide. "auto" looks for ``case_id``,
        ``patient``, ``patient_id`` or ``case``.
    site : str, int or None, default=None
        A column that says where each bag comes from, to be returned as ``sites``. "auto" looks for
        ``site``, ``hospital``, ``centre``, ``center``, ``institution`` or ``scanner``.
    classes : array-like of shape (n_classes,), default=None
        Fixes the label space and its order. Cells match whatever their case. By default labels
        are sorted, and are whole numbers if all of them spell one.
    separator : str or None, default=";"
        What stands between the candidates in a cell.
    header : bool or "auto", default="auto"
        Whether the bags' CSV files, or else the table of labels, have a row of names.
    key : str, default="features"
        The array to read from a file that names its arrays.
    suffix : {".h5", ".hdf5", ".pt", ".npy", ".npz", ".csv", ".tsv"}, default=None
        The files to read, if a bag has several. By default text only if there is nothing else.
    features : list or slice, default=None
        The columns to read from the bags' CSV files, as in :func:`load_bag_table`.
    decimal : {"auto", ".", ","}, default="auto"
        The decimal mark of those files.
    encoding : str, default=None
        That of the text files. By default UTF-8, UTF-16 or, with a warning, Windows-1252.
    multi_label : bool, default=False
        Whether all labels of a bag are true. ``target`` is then their 0/1 matrix, and
        ``candidates`` is None. A blank cell, "none" or "-" is an empty list.
    on_error : {"raise", "drop"}, default="raise"
        What to do with a bag whose label is blank, or whose file is missing or faulty.
    max_bytes : int, default=4294967296
        A file that would unpack to more is refused.

    Returns
    -------
    Bunch
        ``data`` (:class:`~skmipl.bags.Bags`, in the order of the table), ``candidates``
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
    table = _find_table(root, labels) if isinstance(labels, str | PathLike) else None
    files = _list_files(root, suffix, table)
    columns = Columns(
        bag_id, label, group, classes, separator, encoding, on_error, max_bytes, multi_label, site
    )
    text = TextBags.of(example := files[min(files)][0], features, header, decimal, columns)
    if labels is None and clinical is not None:
        raise ValueError("clinical needs a table of slides and their patients, as labels.")
    if labels is None:
        bags = Labelled(np.array(sorted({path.stem for paths in files.values() for path in paths})))
    elif clinical is None:
        bags = columns.read_label_table(table or labels, "auto" if text else header)
    else:
        clinical = _find_table(root, clinical) if isinstance(clinical, str | PathLike) else clinical
        bags = join_clinical(columns, table or labels, clinical, "auto" if text else header)
    if text:
        text.classes = bags.class_names

    paths, shapes, types, origins, faults = {}, {}, {}, {}, dict(bags.faults)
    for bag in (bag for bag in bags.ids.tolist() if bag not in bags.faults):
        try:
            paths[bag] = at = _file_of(bag, files)
            found = (*text.read(bag, at), None) if text else _inspect(at, key, max_bytes)
            shapes[bag], types[bag], origins[bag] = found
        except ValueError as error:
            faults[bag] = str(error).rstrip(".")
    origin = _one_origin(origins, folder)
    widths, uses = Counter(shape[1:] for shape in shapes.values()), Counter(paths.values())
    usual = max(widths, key=widths.__getitem__, default=())
    for bag, shape in shapes.items():
        if shape[1:] != usual:
            faults[bag] = f"its instances have shape {shape[1:]}, but most have {usual}"
        elif uses[paths[bag]] > 1:
            faults[bag] = f"several ids stand for {paths[bag].name}"
    faults |= text.misnamed() if text else {}
    folder = folder if paths else f"{folder} (read for files like {example.name})"
    report(faults, len(bags.ids), folder, on_error)

    kept = [bag for bag in shapes if bag not in faults]
    if unfinished := [bag for bag in kept if _is_unfinished(paths[bag])]:
        warn(
            f"The extraction of {name_items('id', unfinished)} may be unfinished: the file has a "
            ".lock, or no twin in pt_files. Extract it again, or take it out of the labels."
        )
    sizes = np.array([shapes[bag][0] for bag in kept])
    kind = usual, np.result_type(*{types[bag] for bag in kept}).name
    store = FileStore(
        [str(paths[bag]) for bag in kept], sizes, key, max_bytes, kind, kind, origin=origin
    )
    data = text.join(kept) if text else Bags._over(store, sizes)
    slides = bags.bunch(np.isin(bags.ids, kept), data=data, dropped=faults)
    return by_patient(slides) if by_group else slides


def _one_origin(origins: dict[str, str | None], folder: Any) -> str | None:
    """Refuse to mix encoders or scales, which a classifier would learn to tell apart."""
    bags: dict[str, list[str]] = {}
    for bag, origin in origins.items():
        if origin is not None:
            bags.setdefault(origin, []).append(bag)
    if len(bags) > 1:
        lines = (f"\n- {name_items('id', ids, 3)}: {origin}." for origin, ids in bags.items())
        raise ValueError(f"{folder} mixes features that cannot be compared:{''.join(lines)}")
    return next(iter(bags), None)


def _list_files(root: Path, suffix: str | None, table: Path | None) -> dict[str, list[Path]]:
    """Return the files of the bags by their folded stems. Ids are only ever looked up here."""

    def files_in(folder: Path, suffixes: Any = [suffix] if suffix else FORMATS) -> dict[str, Any]:
        files: dict[str, list[Path]] = {}
        for path in folder.iterdir() if folder.is_dir() else ():
            if path.suffix.lower() in suffixes and path != table and not _NO_BAG.search(path.name):
                files.setdefault(_folded(path.stem), []).append(path)
        return files

    own = files_in(root)  # perhaps only a few strays
    if len(clam := files_in(root / "pt_files") | files_in(root / "h5_files")) > len(own):
        return clam
    for layout in "features_*", "*/features_*":
        folders = sorted(p for p in root.glob(layout) if len(files_in(p)) > len(own))
        if len(folders) > 1:
            names = name_items("folder", (str(p.relative_to(root)) for p in folders))
            raise ValueError(f"{root} has features in the {names}. Pass one of them.")
        if folders:
            return files_in(folders[0])
    if files := own or files_in(root, endings := [suffix] if suffix else [*FORMATS, *TEXT_FORMATS]):
        return files
    raise FileNotFoundError(f"{root} holds no files of bags that end in {' or '.join(endings)}.")


def _is_unfinished(path: Path) -> bool:
    """Go by TRIDENT's lock, and by the .pt that CLAM writes once the .h5 is complete."""
    twin = path.parent.parent / "pt_files" / f"{path.stem}.pt"
    lone = path.parent.name == "h5_files" and not twin.exists() and any(twin.parent.glob("*.pt"))
    return lone or Path(f"{path}.lock").exists()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores accents apart


def _find_table(root: Path, labels: str | PathLike[str]) -> Path:
    places = [root / Path(labels).expanduser(), Path(labels).expanduser().absolute()]
    places += [path for path in root.iterdir() if _folded(path.name) == _folded(str(labels))]
    if (table := next(filter(Path.is_file, places), None)) is None:
        raise FileNotFoundError(
            f"There is no table of labels {str(labels)!r} in {root} or the working directory. "
            "Pass its path as labels=, or None to open the files without labels."
        )
    return table


def _file_of(bag: str, files: dict[str, list[Path]]) -> Path:
    stems = bag, (shorter := _ENDING.sub("", bag)), _ENDING.sub("", shorter)
    stem = next((stem for stem in stems if _folded(stem) in files), bag)
    if not (alike := files.get(_folded(stem))):
        padded = bag.isdigit() and any(bag.zfill(width) in files for width in range(2, 20))
        hint = ", but one with leading zeros, which spreadsheets drop" * padded
        raise ValueError(f"the folder has no such file{hint}")
    alike = [p for p in alike if p.name == bag] or [p for p in alike if p.stem == stem] or alike
    if len(alike) > 1:
        kinds = " and ".join(sorted(path.suffix for path in alike))
        raise ValueError(f"it has several files, ending in {kinds}. Choose with suffix=")
    return alike[0]


def _inspect(
    path: Path, key: str, max_bytes: float
) -> tuple[tuple[int, ...], np.dtype, str | None]:
    """Return the shape, type and origin of the features in a file."""
    with open_arrays(path, max_bytes) as arrays:
        array = arrays.find(key)
        if not hasattr(array, "dtype") or array.dtype.kind not in "biuf":
            raise ValueError("its features are not an array of real numbers")
        shape, dtype = tuple(array.shape or ()), array.dtype
        origin = describe_origin(getattr(arrays.names, "attrs", {}))
    if shape[:1] == (0,):
        raise ValueError(f"it has no instances, with shape {shape}")
    if len(shape) == 1:
        raise ValueError(f"it holds one vector of shape {shape}, as for a whole slide, not a bag")
    check_instance_axes(shape, "it")
    check_size(prod(shape) * dtype.itemsize, max_bytes)
    return shape, dtype, origin
