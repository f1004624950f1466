"""Choose the columns of features, and read them as numbers, whatever their decimal mark."""

import re
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from skmipl._labels.text import is_placeholder
from skmipl._tables.sheet import Sheet, as_text, plain_name
from skmipl._tables.ticks import holds_ticks
from skmipl._utils.messages import name_items, option, warn
from skmipl.exceptions import DataWarning


def find_features(
    sheet: Sheet, frame: Any, features: Any, taken: list[int], reserved: Set[str], classes: Set[str]
) -> list[int]:
    """Return the positions of the columns asked for, or of those that do not describe the bag."""
    everything, names = list(range(len(sheet.names))), list(map(plain_name, sheet.names))
    if features is not None:
        chosen = everything[features] if isinstance(features, slice) else features
        chosen = list(map(sheet.find, chosen))
        if clash := [column for column in chosen if column in taken]:
            raise ValueError(f"{sheet.title(clash[0])} describes the bag, and cannot be a feature")
    else:
        named = (c for c in everything if not re.fullmatch(r"(Unnamed: [\d.]+)?", sheet.names[c]))
        chosen = [c for c in everything[next(named, 0) :] if c not in taken]
        chosen = [c for c in chosen if names[c] not in reserved]
        chosen = [c for c in chosen if names[c] or frame[c].notna().any()]
        if marks := [c for c in chosen if names[c] in classes and holds_ticks(frame[c])]:
            warn_of_class_marks([sheet.names[c] for c in marks])
            chosen = sorted(set(chosen) - set(marks))
    if not chosen:
        raise ValueError(f"it has no column of features. {sheet.describe()}")
    return chosen


def warn_of_class_marks(names: list[str]) -> None:
    """Say why these columns are not features."""
    warn(
        f"The 0/1 {name_items('column', names)} may mark a class of the same name. Such columns "
        f"are left out, unless {option('features')} lists them.",
        DataWarning,
    )


def find_decimal(sheet: Sheet, table: Any) -> str:
    """Return the decimal mark of a table that was parsed with points."""
    commas, points = {}, False
    for column in _unparsed(table):
        texts = _texts(table[column])
        points |= texts.str.fullmatch(r"[-+]?\d*\.\d+([eE][-+]?\d+)?").any()
        if len(found := texts[texts.str.fullmatch(r"[-+]?[\d.]*,\d+([eE][-+]?\d+)?")]):
            commas[column] = found
    if not commas:
        return "."
    points |= (table.drop(columns=_unparsed(table)).astype(float) % 1 > 0).any(axis=None)
    if points or all(t.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all() for t in commas.values()):
        column, texts = next(iter(commas.items()))
        raise ValueError(
            f"{sheet.title(column)} has {texts.iloc[0]!r} in row {texts.index[0]}, and the table "
            f"leaves open whether that is a decimal comma. Pass {option('decimal', ',')} or "
            f"{option('decimal', '.')}"
        )
    return ","


def read_numbers(
    sheet: Sheet, table: Any, decimal: str, places: np.ndarray | None
) -> tuple[np.ndarray, list[int]]:
    """Return the table as an array, with its rows moved to ``places``, and the rows with blanks."""
    unparsed = _unparsed(table)
    single = all(re.search("float(16|32)", str(dtype), re.IGNORECASE) for dtype in table.dtypes)
    dtype = np.float32 if single else np.float64
    columns = [
        (_convert(cells, decimal, sheet.title(c)) if c in unparsed else cells).to_numpy(dtype)
        for c, cells in table.items()
    ]
    values = np.empty(table.shape, dtype)
    step = max(2**17 // len(columns), 1024)  # turning columns into rows is slow beyond the cache

    def fill(start: int) -> list[int]:
        """Copy a block, and return its rows with blanks."""
        rows = slice(start, start + step)
        block = np.array([column[rows] for column in columns])
        values[rows if places is None else places[rows]] = block.T
        missing = np.isnan(block)
        return list(table.index[rows][missing.any(axis=0)]) if missing.any() else []

    with ThreadPoolExecutor(min(cpu_count(), 4)) as pool:
        return values, list(chain.from_iterable(pool.map(fill, range(0, len(table), step))))


def warn_of_blanks(where: str) -> None:
    """Say which features were read as NaN."""
    warn(
        f"Features are blank in {where}, and were read as NaN. Fill them in, or leave out their "
        f"bags with {option('on_error', 'drop')}.",
        DataWarning,
    )


def _unparsed(table: Any) -> list[int]:
    return [column for column, dtype in table.dtypes.items() if dtype.kind not in "biuf"]


def _texts(cells: Any) -> Any:
    """Return the cells that are not already numbers, as text."""
    texts = cells.astype(object)[[not isinstance(cell, Real) for cell in cells]].map(as_text)
    texts = texts.astype(str).str.replace("\N{MINUS SIGN}", "-")
    return texts.str.replace("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]", "", regex=True)


def _convert(cells: Any, decimal: str, title: str) -> Any:
    """Turn text into numbers. The other mark may only divide thousands."""
    texts, other = _texts(cells), "." if decimal == "," else ","
    folded = texts.str.casefold()
    grouped = folded.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{decimal}\d*)?")
    plain = folded.mask(grouped, folded.str.replace(other, ""))
    plain = plain.mask(plain.str.contains(other, regex=False), "text").str.replace(",", ".")
    plain = plain.replace({"true": "1", "false": "0"})
    numbers = pd.to_numeric(plain, errors="coerce").astype(float)
    others = texts[numbers.isna()]
    if len(faulty := others[~others.isin(list(filter(is_placeholder, others.unique())))]):
        raise ValueError(
            f"{title} has text, such as {faulty.iloc[0]!r}, in {name_items('row', faulty.index)}. "
            f"Mend it, or choose the other columns with {option('features')}"
        )
    return cells.drop(texts.index).astype(float).combine_first(numbers)
