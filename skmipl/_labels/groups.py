"""Read groups, such as patients, by the rules for the text of labels."""

from typing import Any

import numpy as np

from skmipl._labels.parsing import plain
from skmipl._labels.text import find_placeholders, outline
from skmipl._utils.messages import name_items, warn
from skmipl.exceptions import DataWarning


def number_groups(groups: Any) -> np.ndarray:
    """Return each example's group as a number from 0, in order of appearance.

    Spellings such as "P01" and "p01" are one group, since joining two can never cause a leak.
    """
    values = np.asarray(groups, dtype=object)
    if values.ndim != 1:
        raise ValueError(f"groups has shape {values.shape}; expected one group per example.")
    keys = list(map(_group_key, values))
    distinct = dict.fromkeys(keys)
    if absent := {key for key in distinct if str(key) in ("None", "nan", "<NA>", "NaT")}:
        rows = [row for row, key in enumerate(keys) if key in absent]
        raise ValueError(f"groups has no value for {name_items('example', rows)}.")
    if placeholders := find_placeholders(key for key in distinct if isinstance(key, str)):
        warn(
            f"groups has the {name_items('value', sorted(placeholders))}, read as a group. If it "
            "is a placeholder for a missing id, a split may put one source on both sides.",
            DataWarning,
        )
    if fractions := [key for key in distinct if isinstance(key, float)]:
        warn(
            f"groups has the real {name_items('number', fractions)}. Each distinct value is a "
            "group; if they are ids, pass them as text.",
            DataWarning,
        )
    seen: dict[Any, int] = {}
    plainest = {key: outline(key) if isinstance(key, str) else key for key in distinct}
    numbers = {key: seen.setdefault(name, len(seen)) for key, name in plainest.items()}
    return np.array([numbers[key] for key in keys], dtype=np.int64)


def _group_key(group: Any) -> Any:
    """Make 7, 7.0 and "7" equal, as a spreadsheet may give all three for one id."""
    group = plain(group)
    if isinstance(group, int) or (isinstance(group, float) and group.is_integer()):
        return str(int(group))
    return group
