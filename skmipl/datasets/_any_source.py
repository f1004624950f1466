"""One call for a folder or a table."""

from os import PathLike
from pathlib import Path
from typing import Any

from skmipl.datasets._cohort import Cohort
from skmipl.datasets._folder import load_bag_folder
from skmipl.datasets._table import load_bag_table


def load_cohort(source: Any, labels: Any = "auto", **options: Any) -> Cohort:
    """Load bags and all that is known of them, from a folder or from a table of instances.

    Parameters
    ----------
    source : path or DataFrame
        A folder with a file for each bag, or a table with a row for each instance.
    labels : DataFrame, path or None, default="auto"
        The table of labels or votes. "auto" is the folder's ``labels.csv``, or the table of
        instances itself. To load bags without labels, pass None, and ``label=None``.
    **options : dict
        Those of :func:`load_bag_folder` and :func:`load_bag_table`. A table ignores ``key`` and
        ``suffix``.

    Returns
    -------
    Cohort
        The bags.

    Examples
    --------
    >>> import pandas as pd
    >>> from skmipl.datasets import load_cohort
    >>> cells = pd.DataFrame({"id": ["s1", "s2"], "label": ["NSCLC", "LUAD"], "area": [0.1, 0.9]})
    >>> cohort = load_cohort(cells, codes={"NSCLC": "LUAD; LUSC"})
    >>> cohort.classes.tolist(), cohort.y.tolist()
    (['LUAD', 'LUSC'], [[1, 1], [1, 0]])
    """
    is_auto = isinstance(labels, str) and labels == "auto"
    if isinstance(source, str | PathLike):
        if (path := Path(source).expanduser()).is_dir():
            return load_bag_folder(source, "labels.csv" if is_auto else labels, **options)
        if not path.exists():
            raise FileNotFoundError(f"There is no folder or table {str(source)!r}.")
    options = {name: value for name, value in options.items() if name not in ("key", "suffix")}
    return load_bag_table(source, labels=None if is_auto else labels, **options)
