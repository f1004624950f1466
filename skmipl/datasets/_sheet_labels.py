"""The id, label and group of each bag, from the rows of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl import _rules as rule
from skmipl._labels import check_classes, parse_labels, warn_of_joined_labels
from skmipl._messages import name_items, warn
from skmipl.datasets._sheet import (
    DOUBTFUL_HEADER,
    MISSING,
    Column,
    Sheet,
    as_text,
    naming,
    plain_name,
)

USUAL = {
    "bag_id": ("slide_id", "slide", "bag_id", "bag", "id"),
    "label": ("label", "labels", "candidates", "class"),
    "group": ("case_id", "patient", "patient_id", "case"),
}

_COLUMN = rule.Rule(
    "a column's name or position",
    lambda v: isinstance(v, str | int | np.integer) and not isinstance(v, bool),
)
COLUMNS = rule.Rule(
    "a list of columns",
    lambda v: np.ndim(v) == 1 and len(v) > 0 and all(map(_COLUMN.allows, v)),
)
RULES = {
    "bag_id": _COLUMN,
    "label": _COLUMN | COLUMNS | rule.NONE,
    "group": _COLUMN | rule.NONE,
    "header": rule.one_of("auto") | rule.BOOLEAN,
    "separator": rule.TEXT | rule.NONE,
    "on_error": rule.one_of("raise", "drop"),
    "max_bytes": rule.Rule("a number > 0", lambda v: v == np.inf or rule.POSITIVE.allows(v)),
}
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})(\.0*)?")
_TICKS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


@dataclass
class Labelled:
    """Bags in the order of their first rows."""

    ids: np.ndarray
    candidates: np.ndarray | None = None
    classes: np.ndarray | None = None
    groups: np.ndarray | None = None

    def bunch(self, rows: Any, **more: Any) -> Bunch:
        """Return some of the bags, as loaders do."""
        parts = {
            name: v if v is None or name == "classes" else v[rows] for name, v in vars(self).items()
        }
        sets, target = parts["candidates"], None
        if sets is not None and (sets.sum(axis=1) == 1).all():
            target = parts["classes"][sets.argmax(axis=1)]
        return Bunch(**more, **parts, target=target)


@dataclass
class Columns:
    """Which columns describe a bag, and how its labels are written."""

    bag_id: Column
    label: Any
    group: Column | None
    classes: Any
    separator: str | None

    def open(self, source: Any, header: bool | str, max_bytes: float, *hints: str) -> Sheet:
        """Open a table whose header, if it has one, holds these columns."""
        expected = [name for name in self.names if name != "auto"]
        expected += [
            n for role in ("bag_id", "label") if _is_auto(getattr(self, role)) for n in USUAL[role]
        ]
        # Not the usual names of groups: "case" and "patient" are labels too.
        return Sheet(
            source, expected, [*hints, *USUAL["bag_id"], *USUAL["label"]], header, max_bytes
        )

    @property
    def names(self) -> list[str]:
        """The columns that are given by name."""
        return [c for c in (self.bag_id, *_listed(self.label), self.group) if isinstance(c, str)]

    def locate(self, sheet: Sheet) -> tuple[int, list[int], int | None]:
        """Return the positions of the id, the labels and the group."""
        bag_id = _required(sheet, self.bag_id, "bag_id")
        labels = [_required(sheet, column, "label") for column in _listed(self.label)]
        if bag_id in labels:
            raise ValueError(f"bag_id and label both name {sheet.title(bag_id)}")
        group = None if self.group is None else sheet.find(self.group, USUAL["group"])
        return bag_id, labels, None if group in labels and _is_auto(self.group) else group

    def read(self, sheet: Sheet, frame: Any) -> tuple[Labelled, np.ndarray]:
        """Return the bags of a table, and the number of the bag that each row belongs to."""
        bag_id, labels, group = self.locate(sheet)
        _refuse(frame, frame[bag_id] == "", f"{sheet.title(bag_id)} has no id")
        owner, ids = _distinct(frame[bag_id])
        bags = Labelled(np.array(ids))
        first = np.flatnonzero(np.diff(np.maximum.accumulate(owner), prepend=-1) > 0)

        def per_bag(values: np.ndarray, what: str) -> np.ndarray:
            differs = (values != values[first[owner]]).reshape(len(owner), -1).any(axis=1)
            if differs.any():
                row = differs.argmax()
                raise ValueError(
                    f"bag {bags.ids[owner[row]].item()!r} has one {what} in row "
                    f"{frame.index[first[owner[row]]]} and another in row {frame.index[row]}. In "
                    f"all, {what}s conflict in {name_items('row', frame.index[differs])}"
                )
            return values[first]

        if len(labels) == 1:
            sets, bags.classes, codes = self._read_cells(frame, labels[0], sheet.title(labels[0]))
            _, same = np.unique(sets, axis=0, return_inverse=True)
            per_bag(same.ravel()[codes], "label")
            bags.candidates = sets[codes[first]].astype(int)
            lone = len(first) > 3 and (owner == 0).sum() == 1
            if (
                sheet.may_lack_header
                and lone
                and not (bags.candidates[1:] @ bags.candidates[0]).any()
            ):
                raise ValueError(DOUBTFUL_HEADER)  # its label could be the name of the column
        elif labels:
            ticks = np.column_stack([_read_ticks(frame, c, sheet.title(c)) for c in labels])
            _refuse(frame, ~ticks.any(axis=1), "no class is marked")
            names = [sheet.names[column] or str(number) for number, column in enumerate(labels)]
            sets, bags.classes = self._parse(
                [{names[c] for c in np.flatnonzero(row)} for row in per_bag(ticks, "label")], names
            )
            bags.candidates = sets.astype(int)
        if group is not None:
            codes, groups = _distinct(frame[group])
            blank = np.array([name.casefold() in MISSING for name in groups])
            _refuse(
                frame, blank[codes], f"{sheet.title(group)} has no group (group=None ignores it)"
            )
            bags.groups = np.array(groups)[per_bag(codes, "group")]
        return bags, owner

    def read_label_table(
        self, source: Any, header: bool | str, max_bytes: float, id_names: list[str] | None = None
    ) -> Labelled:
        """Read a table with one row per bag.

        Given ``id_names``, its ids are in such a column, or a usual one, or the first.
        """
        with naming(source, "the table of labels"):
            if id_names is None:
                sheet = self.open(source, header, max_bytes)
                bag_id = _required(sheet, self.bag_id, "bag_id")
            else:
                sheet = replace(self, bag_id=0).open(source, header, max_bytes, *id_names)
                bag_id = sheet.find("auto", [*map(plain_name, id_names), *USUAL["bag_id"]]) or 0
            frame = sheet.read([bag_id, *range(len(sheet.names))])
            bags, owner = replace(self, bag_id=bag_id)._with_ticks(sheet, frame).read(sheet, frame)
            if (repeated := np.bincount(owner)[owner] > 1).any():
                ids = name_items("id", bags.ids[np.unique(owner[repeated])])
                _refuse(frame, repeated, f"it repeats the {ids}")
            return bags

    def _with_ticks(self, sheet: Sheet, frame: Any) -> "Columns":
        """Without a usual column of labels, take all the others if they hold only 0 and 1."""
        if not _is_auto(self.label) or sheet.find("auto", USUAL["label"]) is not None:
            return self
        bag_id, _, group = replace(self, label=None).locate(sheet)
        others = [c for c, name in enumerate(sheet.names) if name and c not in (bag_id, group)]
        ticks = len(others) > 1 and frame[others].map(str.casefold).isin([*_TICKS, ""]).all(
            axis=None
        )
        return replace(self, label=others) if ticks else self

    def _read_cells(
        self, frame: Any, column: int, title: str
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the candidates of each distinct cell, the classes, and the cell of each row."""
        codes, cells = _distinct(frame[column])
        split = [cell.replace(self.separator or "\0", "\0").split("\0") for cell in cells]
        sets = [{part.strip() for part in parts} - {""} for parts in split]
        known = {
            as_text(label).casefold() for label in (() if self.classes is None else self.classes)
        }
        blank = [not s or any(t.casefold() in MISSING - known for t in s) for s in sets]
        _refuse(frame, np.array(blank)[codes], f"{title} has a blank or missing label")
        if self.classes is None:
            _check_spelling(frame, codes, sets)
        else:
            unknown = [
                {t for t in s if _number(t).casefold() not in known and t.casefold() not in known}
                for s in sets
            ]
            names = name_items("label", sorted(set().union(*unknown)))
            _refuse(frame, np.array(list(map(bool, unknown)))[codes], f"classes lacks the {names}")
        candidates, classes = self._parse(sets)
        if self.classes is None:
            warn_of_joined_labels(classes, "pass the separator= between them")
        return candidates, classes, codes

    def _parse(
        self, sets: list[set[str]], order: Sequence[str] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """Turn texts into ``classes``, or else into whole numbers if all of them spell one."""
        texts = set(order).union(*sets)
        meaning: dict[str, Any] = {text: text for text in texts}
        if self.classes is not None:
            given = check_classes(self.classes).tolist()
            spelt = {as_text(c).casefold(): c for c in given} | {as_text(c): c for c in given}
            meaning = {t: spelt.get(t, spelt.get(_number(t).casefold(), t)) for t in texts}
        elif all(map(_WHOLE.fullmatch, texts)):
            meaning = {text: int(_number(text)) for text in texts}
        classes = (
            ([meaning[text] for text in order] or None) if self.classes is None else self.classes
        )
        return parse_labels([{meaning[text] for text in s} for s in sets], classes)


def _distinct(cells: Any) -> tuple[np.ndarray, list[str]]:
    """Return the number of each cell among the distinct ones, and those in order."""
    codes, distinct = cells.factorize()
    return codes, distinct.categories.to_numpy(object)[distinct.codes].tolist()


def _number(text: str) -> str:
    return match[1] if (match := _WHOLE.fullmatch(text)) else text


def _listed(columns: Any) -> list[Any]:
    return [] if columns is None else list(columns) if np.ndim(columns) else [columns]


def _is_auto(column: Any) -> bool:
    return isinstance(column, str) and column == "auto"


def _required(sheet: Sheet, column: Column, role: str) -> int:
    if (position := sheet.find(column, USUAL[role])) is None:
        usual = " or ".join(map(repr, USUAL[role]))
        raise ValueError(f"it has no column {usual}, so pass {role}=. {sheet.describe()}")
    return position


def _read_ticks(frame: Any, column: int, title: str) -> np.ndarray:
    codes, cells = _distinct(frame[column])
    ticks = np.array([_TICKS.get(cell.casefold(), -1) for cell in cells])[codes]
    _refuse(frame, ticks < 0, f"{title} is neither 0 nor 1")
    return ticks == 1


def _check_spelling(frame: Any, codes: np.ndarray, sets: list[set[str]]) -> None:
    spellings: dict[str, str] = {}
    for code, texts in enumerate(sets):
        for text in sorted(texts):
            if (other := spellings.setdefault(text.casefold(), text)) != text:
                raise ValueError(
                    f"the label {text!r} in row {frame.index[(codes == code).argmax()]} differs "
                    f"from {other!r} only in case. Pass classes= to say whether they are one"
                )


def _refuse(frame: Any, faulty: Any, problem: str) -> None:
    if (faulty := np.asarray(faulty)).any():
        raise ValueError(f"{problem} in {name_items('row', frame.index[faulty])}")


def report(faults: dict[str, str], n_bags: int, where: Any, on_error: str) -> None:
    """Name every bag that cannot be used, in one error or one warning."""
    if not faults:
        return
    by_cause: dict[str, list[str]] = {}
    for bag, cause in faults.items():
        by_cause.setdefault(cause, []).append(bag)
    lines = [f"\n- {name_items('id', ids, len(ids))}: {why}." for why, ids in by_cause.items()]
    text = f"{len(faults)} of the {n_bags} bags of {where} cannot be used:{''.join(lines)}\n"
    if len(faults) == n_bags:
        raise ValueError(text.rstrip())
    if on_error == "raise":
        raise ValueError(f"{text}Mend them, or leave them out with on_error='drop'.")
    warn(f"{text}They were dropped, with their labels.")
