"""The columns of a table that describe its bags: their ids, labels and groups."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._labels.doubts import warn_of_look_alikes
from skmipl._labels.matrix import named_candidates
from skmipl._labels.text import clean_text, find_placeholders
from skmipl._utils import rules as rule
from skmipl._utils.files import naming, shorten
from skmipl._utils.messages import name_items, warn
from skmipl.datasets._tables import cells
from skmipl.datasets._tables.sheet import DOUBTFUL_HEADER, Column, Sheet, plain_name

USUAL = {
    "bag_id": ("slide_id", "slide", "bag_id", "bag", "id", "filename"),
    "label": ("label", "labels", "candidates", "class"),
    "group": ("case_id", "patient", "patient_id", "case"),
}
SITES = "site", "hospital", "centre", "center", "institution", "scanner"


def _is_encoding(name: Any) -> bool:
    try:
        "".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


_COLUMN = rule.Rule(
    "a column's name or position",
    lambda v: isinstance(v, str | int | np.integer) and not isinstance(v, bool),
)
_COLUMNS = rule.Rule(
    "a list of columns", lambda v: np.ndim(v) == 1 and len(v) > 0 and all(map(_COLUMN.allows, v))
)
_SLICE = rule.Rule(
    "a slice of positions",
    lambda v: isinstance(v, slice) and str not in map(type, (v.start, v.stop)),
)
RULES = {
    "bag_id": _COLUMN,
    "label": _COLUMN | _COLUMNS | rule.NONE,
    "group": _COLUMN | rule.NONE,
    "site": _COLUMN | rule.NONE,
    "features": _COLUMNS | _SLICE | rule.NONE,
    "decimal": rule.one_of("auto", ".", ","),
    "encoding": rule.Rule("the name of a text encoding", _is_encoding) | rule.NONE,
    "header": rule.one_of("auto") | rule.BOOLEAN,
    "separator": rule.TEXT | rule.NONE,
    "multi_label": rule.BOOLEAN,
    "on_error": rule.one_of("raise", "drop"),
    "max_bytes": rule.Rule("a number > 0", lambda v: v == np.inf or rule.POSITIVE.allows(v)),
}


@dataclass
class Labelled:
    """Bags in the order of their first rows."""

    ids: np.ndarray
    candidates: np.ndarray | None = None
    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    faults: dict[str, str] = field(default_factory=dict)  # why an id has no label
    multi_label: bool = False
    sites: np.ndarray | None = None

    @property
    def class_names(self) -> set[str]:
        """What a column would be called that is named like a class."""
        return set() if self.classes is None else set(map(plain_name, self.classes))

    def bunch(self, rows: Any, **more: Any) -> Bunch:
        """Return some of the bags, as loaders do."""
        sets, groups = (v if v is None else v[rows] for v in (self.candidates, self.groups))
        bunch = Bunch(**more, ids=self.ids[rows], groups=groups, classes=self.classes)
        bunch.sites = None if self.sites is None else self.sites[rows]
        bunch.candidates = None if sets is None else named_candidates(sets, self.classes)
        if self.multi_label:
            return Bunch(**bunch | {"target": bunch.candidates, "candidates": None})
        exact = sets is not None and (sets.sum(axis=1) == 1).all()
        bunch.target = bunch.classes[bunch.candidates.argmax(axis=1)] if exact else None
        return bunch


@dataclass
class Columns:
    """Which columns describe a bag, and how their table is read."""

    bag_id: Column
    label: Any
    group: Column | None
    classes: Any
    separator: str | None
    encoding: str | None
    on_error: str
    max_bytes: float
    multi_label: bool = False
    site: Column | None = None

    def __post_init__(self) -> None:
        self.label = list(self.label) if np.ndim(self.label) else self.label
        self.labels = self.label if np.ndim(self.label) else [self.label] * (self.label is not None)
        given = self.bag_id, *self.labels, self.group
        self.names = [column for column in given if isinstance(column, str) and column != "auto"]

    def open(self, source: Any, header: Any, *hints: str) -> Sheet:
        """Open a table whose header, if it has one, holds these columns."""
        # The usual names of groups are no sign of a header: "case" and "patient" are labels too.
        expected, usual = list(self.names), list(hints)
        for role in "bag_id", "label":
            usual += USUAL[role]
            expected += USUAL[role] if getattr(self, role) == "auto" else ()
        return Sheet(source, expected, usual, header, self.max_bytes, self.encoding)

    def reserved(self, classes: set[str]) -> set[str]:
        """Return the names that describe a bag in any table. A feature may have a class's name."""
        return (set(map(plain_name, self.names)) - classes).union(*USUAL.values())

    def locate(self, sheet: Sheet) -> tuple[int, list[int], int | None]:
        """Return the positions of the id, the labels and the group."""
        bag_id = _required(sheet, self.bag_id, "bag_id")
        labels = [_required(sheet, column, "label") for column in self.labels]
        if bag_id in labels:
            raise ValueError(f"bag_id and label both name {sheet.title(bag_id)}")
        group = None if self.group is None else sheet.find(self.group, USUAL["group"])
        return bag_id, labels, None if group in labels and self.group == "auto" else group

    def site_columns(self, sheet: Sheet) -> list[int]:
        """Return the position of the sites, if they are wanted and there."""
        found = None if self.site is None else sheet.find(self.site, SITES)
        return [] if found is None else [found]

    def read(self, sheet: Sheet, frame: Any) -> tuple[Labelled, np.ndarray]:
        """Return the bags of a table, and the number of the bag that each row belongs to."""
        bag_id, labels, group = self.locate(sheet)
        cells.refuse(frame, frame[bag_id] == "", f"{sheet.title(bag_id)} has no id")
        owner, ids = cells.distinct(frame[bag_id])
        if lost := sorted(find_placeholders(i for i in ids if i[:1] == "#")):  # "NA" may be an id
            warn(f"Rows with the {name_items('error', lost)} for an id are read as one bag.")
        bags, kept = (
            Labelled(np.array(ids), multi_label=self.multi_label),
            np.ones(len(owner), bool),
        )
        first = np.flatnonzero(np.diff(np.maximum.accumulate(owner), prepend=-1) > 0)

        def per_bag(values: np.ndarray, what: str) -> np.ndarray:
            differs = kept & (values != values[first][owner])
            if differs.any():
                row = differs.argmax()
                raise ValueError(
                    f"bag {bags.ids[owner[row]].item()!r} has one {what} in row "
                    f"{frame.index[first[owner[row]]]} and another in row {frame.index[row]}. In "
                    f"all, {what}s conflict in {name_items('row', frame.index[differs])}"
                )
            return values[first]

        if labels:
            sets, codes, bags.classes = (
                cells.read_tick_columns(sheet, frame, labels, self.classes, self.multi_label)
                if len(labels) > 1
                else cells.read_label_column(
                    frame[labels[0]], self.classes, self.separator, self.multi_label
                )
            )
            blank = (sets.sum(axis=1) == 0)[codes]
            remedy = "Fill it in, or leave the bag out with on_error='drop'"
            if not self.multi_label:
                remedy += ". If a bag may have several true labels or none, pass multi_label=True"
            elif len(labels) > 1:
                blank = (frame[labels] == "").all(axis=1).to_numpy()
            else:
                each, texts = cells.distinct(frame[labels[0]])
                blank &= ~np.array(list(map(cells.says_no_label, texts)))[each]
            if self.on_error == "raise":
                cells.refuse(frame, blank, "it has a blank or missing label", remedy)
            kept = ~np.isin(owner, owner[blank])
            bags.faults = dict.fromkeys(bags.ids[owner[blank]].tolist(), "its label is missing")
            bags.candidates = sets[per_bag(codes, "label")].astype(int)
            # A first row with a bag and a label of its own may be the names of the columns.
            alone = (owner == 0).sum() == 1 and not (bags.candidates[1:] @ bags.candidates[0]).any()
            if sheet.may_lack_header and alone and kept[0] and len(first) > 3:
                raise ValueError(DOUBTFUL_HEADER)
        if group is not None:
            codes, groups = _read_groups(frame[group], kept, sheet.title(group))
            bags.groups = groups[per_bag(codes, "group")]
        for site in self.site_columns(sheet):
            codes, sites = cells.distinct(frame[site])
            bags.sites = np.array(sites)[per_bag(codes, "site")]
        return bags, owner

    def read_label_table(self, source: Any, header: Any, id_names: Any = None) -> Labelled:
        """Read a table with one row per bag. The caller reports and leaves out its ``faults``.

        Given ``id_names``, its ids are in such a column, or a usual one, or the first.
        """
        with naming(source, "the table of labels"):
            own = self if id_names is None else replace(self, bag_id=0)
            sheet = own.open(source, header, *id_names or ())
            bag_id = _required(sheet, own.bag_id, "bag_id")
            if id_names is not None:
                bag_id = sheet.find("auto", [*map(plain_name, id_names), *USUAL["bag_id"]]) or 0
            frame = sheet.read([bag_id, *range(len(sheet.names))])
            own = replace(self, bag_id=bag_id)._with_ticks(sheet, frame)
            bags, owner = own.read(sheet, frame)
            if (repeated := np.bincount(owner)[owner] > 1).any():
                ids = name_items("id", bags.ids[np.unique(owner[repeated])])
                cells.refuse(frame, repeated, f"it repeats the {ids}")
            return bags

    def _with_ticks(self, sheet: Sheet, frame: Any) -> "Columns":
        """Without a usual column of labels, take all the others if they hold only 0 and 1."""
        if self.label != "auto" or sheet.find("auto", USUAL["label"]) is not None:
            return self
        bag_id, _, group = replace(self, label=None).locate(sheet)
        taken = bag_id, group, *self.site_columns(sheet)
        others = [c for c, name in enumerate(sheet.names) if name and c not in taken]
        ticks = len(others) > 1 and all(cells.holds_ticks(frame[column]) for column in others)
        return replace(self, label=others) if ticks else self


def _read_groups(column: Any, kept: np.ndarray, title: str) -> tuple[np.ndarray, np.ndarray]:
    codes, texts = cells.distinct(column)
    groups, same = np.unique(list(map(clean_text, texts)), return_inverse=True)
    blank = np.isin(groups, list(find_placeholders(groups.tolist())))[same[codes]]
    cells.refuse(column, blank & kept, f"{title} has no group (group=None ignores it)")
    warn_of_look_alikes(groups.tolist(), "groups", "spell them alike, or a split may divide them.")
    return same[codes], groups


def _required(sheet: Sheet, column: Column, role: str) -> int:
    if (position := sheet.find(column, USUAL[role])) is None:
        usual = " or ".join(map(repr, USUAL[role]))
        raise ValueError(f"it has no column {usual}, so pass {role}=. {sheet.describe()}")
    return position


def report(faults: dict[str, str], n_bags: int, where: Any, on_error: str) -> None:
    """Name the bags that cannot be used, in one error or one warning."""
    if not faults:
        return
    by_cause: dict[str, list[str]] = {}
    for bag, cause in faults.items():
        by_cause.setdefault(cause, []).append(bag)
    lines = (f"\n- {name_items('id', ids)}: {why}." for why, ids in by_cause.items())
    listed = shorten("".join(shorten(line, 600) for line in lines), 1600)
    text = f"{len(faults)} of the {n_bags} bags of {where} cannot be used:{listed}\n"
    if len(faults) == n_bags:
        raise ValueError(text.rstrip())
    if on_error == "raise":
        raise ValueError(f"{text}Mend them, or leave them out with on_error='drop'.")
    warn(f"{text}They were dropped with their labels, and are all listed in .dropped.")
