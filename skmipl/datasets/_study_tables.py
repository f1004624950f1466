"""Tables that refer to the bags of a cohort: audits and splits."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._labels.groups import number_groups
from skmipl._labels.text import is_placeholder
from skmipl._tables.ballots import sort_ids
from skmipl._tables.columns import USUAL
from skmipl._tables.legend import whole
from skmipl._tables.sheet import Sheet, as_text, plain_name
from skmipl._utils.files import naming
from skmipl._utils.ids import match_ids
from skmipl._utils.messages import name_items
from skmipl.datasets._cohort import Cohort, read_true_labels

_FOLDS = "fold", "folds", "split", "splits"
_TRAINING = "train", "training", "val", "valid", "validation"
_TEST = "test", "testing"

_Parts = tuple[str, np.ndarray, np.ndarray]  # a name, and the ids to train and to test on


class Splits(list[tuple[np.ndarray, np.ndarray]]):
    """A list of the rows to train and to test on, which can be the ``cv`` of any estimator.

    Parameters
    ----------
    pairs : iterable of (train, test), default=()
        The rows.

    Attributes
    ----------
    names : list of str
        The file or the fold that each split comes from.
    withheld : list of int
        For each split, how many bags left the training part because their patient is tested.
    skipped : list of str
        The ids that the cohort lacks.

    Examples
    --------
    >>> from skmipl.datasets import Splits
    >>> Splits([([0, 1], [2])]).withheld
    [0]
    """

    def __init__(self, pairs: Iterable[Any] = ()) -> None:
        super().__init__(pairs)
        self.names = [str(number) for number in range(len(self))]
        self.withheld = [0] * len(self)
        self.skipped: list[str] = []


def read_splits(source: Any, cohort: Cohort, *, encoding: str | None = None) -> Splits:
    """Read published splits, or folds of your own, as rows of a cohort.

    A validation part joins the training part. If a split divides a patient, the patient's other
    bags leave the training part. The test parts need not hold every bag exactly once.

    Parameters
    ----------
    source : path, DataFrame, str, or list of those
        CLAM's files, in either layout, or their folder. Or a table with the ids of bags or of
        patients and a column ``fold``. Or the name of such a column in the cohort's own tables.
        Each fold is tested in turn, unless the values are "train", "val" and "test". A bag with a
        blank fold is never used, and one with the fold -1 is never tested.
    cohort : Cohort
        The bags.
    encoding : str, default=None
        That of the files, if it is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    Splits
        The rows to train and to test on, and counts of what was left out.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skmipl.datasets import Cohort, read_splits
    >>> cohort = Cohort.from_labels(np.ones((3, 5, 2)), [0, 1, 1], ids=[*"abc"], groups=[*"pqq"])
    >>> splits = read_splits(pd.DataFrame({"train": ["a", "b"], "test": ["c", "d"]}), cohort)
    >>> splits[0], splits.withheld, splits.skipped
    ((array([0]), array([2])), [1], ['d'])
    """
    splits, seen = Splits(), set()
    groups = np.arange(len(cohort.ids)) if cohort.groups is None else number_groups(cohort.groups)
    for name, *listed in _read_parts(source, cohort, encoding):
        (train, lost), (test, more) = (_rows_of(ids, cohort) for ids in listed)
        splits.skipped = list(dict.fromkeys(splits.skipped + lost + more))
        kept = train[~np.isin(groups[train], groups[test])]
        if not (len(kept) and len(test)):
            hint = f" It has the {name_items('id', lost + more, 2)}, unlike the cohort."
            part = "train" if len(test) else "test"
            raise ValueError(
                f"The split {name!r} leaves no bag to {part} on.{hint * bool(lost + more)}"
            )
        if (key := (train.tobytes(), test.tobytes())) not in seen:  # CLAM writes each twice
            seen.add(key)
            splits.append((kept, test))
            splits.names.append(name)
            splits.withheld.append(len(train) - len(kept))
    if not splits:
        raise ValueError("No split was found. Expected CLAM's splits_0.csv and so on, or folds.")
    return splits


def _rows_of(ids: np.ndarray, cohort: Cohort) -> tuple[np.ndarray, list[str]]:
    """Return the sorted rows that ids of bags, patients or files stand for, and the unknown ids."""
    for rows, names in _names_of(cohort):
        distinct, which = np.unique(names, return_inverse=True)
        if (found := match_ids(ids.tolist(), distinct.tolist())).max(initial=-1) >= 0:
            return np.unique(rows[np.isin(which, found)]), ids[found < 0].tolist()
    return np.arange(0), ids.tolist()


def _names_of(cohort: Cohort) -> Iterator[tuple[np.ndarray, Any]]:
    rows = np.arange(len(cohort.ids))
    yield rows, cohort.ids
    if cohort.groups is not None:
        yield rows, cohort.groups
    if cohort.unit == "patient" and (paths := cohort.data.paths):
        yield rows.repeat(list(map(len, paths))), [path.stem for own in paths for path in own]


def _read_parts(source: Any, cohort: Cohort, encoding: str | None) -> Iterator[_Parts]:
    is_path = isinstance(source, str | PathLike)
    if is_path and (folder := Path(source).expanduser()).is_dir():
        files = [p.name for p in folder.glob("split*.csv") if "descriptor" not in p.name]
        source = [folder / name for name in sort_ids(np.arange(0), files)[1].tolist()]
    if isinstance(source, list | tuple):
        for each in source:
            yield from _read_parts(each, cohort, encoding)
    elif is_path and not folder.exists():
        columns = [] if cohort.table is None else list(cohort.table)
        if not (named := [name for name in columns if plain_name(name) == plain_name(source)]):
            raise FileNotFoundError(
                f"There is no file or folder {str(source)!r}, and no such column among the labels."
            )
        yield from _by_fold(cohort.ids, np.array(list(map(as_text, cohort.table[named[0]]))))
    else:
        with naming(source, "the splits"):
            sheet = Sheet(source, [*_TRAINING, *_TEST, *_FOLDS], [], encoding=encoding)
            yield from _read_sheet(sheet, Path(source).stem if is_path else "0")


def _read_sheet(sheet: Sheet, name: str) -> Iterator[_Parts]:
    cells = sheet.read(range(len(sheet))).to_numpy(str)
    ids = cells[:, sheet.find("auto", [*USUAL["bag_id"], *USUAL["group"]]) or 0]
    if (test := sheet.find("auto", _TEST)) is not None:
        columns = [c for c, title in enumerate(sheet.names) if plain_name(title) in _TRAINING]
        parts = cells[:, columns], cells[:, [test]]
        ticks = [np.isin(np.char.lower(part), ["true", "1"]).any(axis=1) for part in parts]
        if np.isin(np.char.lower(parts[1]), ["true", "false", "0", "1"]).all() and len(cells) > 2:
            yield name, ids[ticks[0]], ids[ticks[1]]
        else:
            # pandas saves the numbers of a shorter column as 7.0.
            train, tested = (np.array([whole(i) for i in part[part != ""]], str) for part in parts)
            yield name, train, tested
    elif (fold := sheet.find("auto", _FOLDS)) is not None:
        yield from _by_fold(ids, cells[:, fold])
    else:
        raise ValueError(
            f"it needs the columns train and test, or ids and fold. {sheet.describe()}"
        )


def _by_fold(ids: np.ndarray, cells: np.ndarray) -> Iterator[_Parts]:
    folds = np.array(
        ["" if is_placeholder(cell) else whole(cell).casefold() for cell in cells.tolist()]
    )
    if np.isin(folds, _TEST).any():
        yield "test", ids[~np.isin(folds, [*_TEST, ""])], ids[np.isin(folds, _TEST)]
        return
    names = sort_ids(np.arange(0), list({*folds.tolist()} - {"", "-1", *_TRAINING[:2]}))[1]
    for name in map(str, names.tolist()):
        yield name, ids[~np.isin(folds, [name, ""])], ids[folds == name]


def read_audit(source: Any, cohort: Cohort, *, encoding: str | None = None) -> dict[int, Any]:
    """Read the true labels of some bags that were drawn at random.

    Parameters
    ----------
    source : path, DataFrame or dict
        A table with the columns ``id`` and ``label``, or a dict from ids to labels. A label is a
        class, or one of the cohort's codes for one.
    cohort : Cohort
        The bags.
    encoding : str, default=None
        That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    dict
        The label of each audited row, as :func:`~skmipl.uncertainty.estimate_accuracy` takes them.

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl.datasets import Cohort, read_audit
    >>> cohort = Cohort.from_labels(np.ones((2, 5, 3)), [{"a", "b"}, {"b"}], ids=["s1", "s2"])
    >>> read_audit({"s2.svs": "a"}, cohort)
    {1: 'a'}
    """
    if cohort.kind == "multi-label":
        raise ValueError("An audit is for bags with one true label.")
    rows, labels = read_true_labels(source, cohort, "audit", encoding)
    return dict(zip(rows.tolist(), cohort.classes[labels.argmax(axis=1)].tolist(), strict=True))
