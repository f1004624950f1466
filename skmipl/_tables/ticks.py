"""Labels that are spread over several columns: ticks, one for each class, or names."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skmipl._tables.legend import Legend
from skmipl._tables.sheet import JOINER, Sheet, as_text, plain_name
from skmipl._utils.messages import name_items

_ON = {"1", "1.0", "true", "checked", "yes", "y", "x", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"}
_OFF = {"0", "0.0", "false", "unchecked", "no", "n"}
_CHECKBOX = re.compile(r"(.+?)(?:___(.+)| \(choice='?(.+?)'?\))")  # REDCap's raw and labelled names


def holds_ticks(cells: Any) -> bool:
    """Tell whether a column holds only ticks, their absence and blanks."""
    return {as_text(cell).casefold() for cell in cells.unique()} <= _ON | _OFF | {""}


def checkboxes(sheet: Sheet) -> dict[str, list[int]]:
    """Return the columns of each of REDCap's fields with several choices."""
    fields: dict[str, list[int]] = {}
    for column, name in enumerate(sheet.names):
        if box := _CHECKBOX.fullmatch(name):
            fields.setdefault(plain_name(box[1]), []).append(column)
    return fields


def join_columns(
    sheet: Sheet, frame: Any, columns: list[int], legend: Legend
) -> tuple[np.ndarray, list[str], list[str]]:
    """Return each row's number among the distinct cells, those cells, and the names of ticks."""
    codes = frame.groupby(columns, sort=False, observed=True).ngroup().to_numpy()
    first = pd.Series(codes).drop_duplicates().index
    cells = frame[columns].iloc[first].to_numpy(object)
    folded = np.char.lower(cells.astype(str))
    on, off, blank = np.isin(folded, list(_ON)), np.isin(folded, list(_OFF)), folded == ""
    negative = np.isin(folded, ["-1", "-1.0"])  # absent if all labels are true, or else unsure
    if len(columns) == 1 or 2 * (on | off | negative).sum() < (~blank).sum():
        missing = legend.find_missing(set(cells.flat))  # as a second diagnosis often is
        texts = [JOINER.join(c for c in row if c not in missing) or max(row) for row in cells]
        return codes, texts, []
    off |= negative & (legend.multi_label and not off.any())
    # Where absence is spelt out, a blank means that nobody looked.
    faulty = ~(on | off) & ~blank.all(axis=1, keepdims=True) & (~blank | off.any())
    for column, rows in zip(columns, faulty[codes].T, strict=True):
        if rows.any():
            where = name_items("row", frame.index[rows])
            raise ValueError(f"{sheet.title(column)} is neither 0 nor 1 in {where}")
    names = np.array([_class_of(sheet.names[c]) or str(place) for place, c in enumerate(columns)])
    # An empty list is a label of its own if all labels are true. A blank row is not.
    is_unknown = blank.all(axis=1) & off.any() & legend.multi_label
    texts = [
        "NA" if no else JOINER.join(names[row]) for row, no in zip(on, is_unknown, strict=True)
    ]
    return codes, texts, names.tolist()


def _class_of(name: str) -> str:
    return box[2] or box[3] if (box := _CHECKBOX.fullmatch(name)) else name
