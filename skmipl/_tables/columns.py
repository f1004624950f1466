"""The options that say which columns describe a bag, and how their table is read."""

from dataclasses import dataclass, fields
from itertools import product
from typing import Any, Self

import numpy as np

from skmipl._tables.sheet import Column, Sheet, is_position, plain_name
from skmipl._tables.ticks import checkboxes, holds_ticks
from skmipl._utils import rules as rule
from skmipl._utils.files import MAX_BYTES
from skmipl._utils.messages import name_items, option


def _numbered(*names: str) -> tuple[str, ...]:
    kinds = "id", "identifier", "barcode", "number", "no", "code", "name"
    return tuple(map("_".join, product(names, kinds)))


_PATIENTS = "patient", "case", "subject", "participant", "donor"
_SITES = "site", "hospital", "centre", "center", "institution", "scanner"
_PORTALS_SITES = "tissue_source_site", "redcap_data_access_group", "data_access_group"
USUAL = {
    "bag_id": ("slide_id", "slide", "bag_id", "bag", "id", "filename", "task"),
    "label": ("label", "labels", "candidates", "class"),
    "group": ("case_id", "patient", "patient_id", "case", *_numbered(*_PATIENTS)),
    "site": (*_SITES, *_numbered(*_SITES), *_PORTALS_SITES),
    "annotator": ("worker", "annotator", *_numbered("worker", "annotator")),
}
_OUTPUTS = ["review_rank"], ["prediction_set"], ["given", "predicted"]  # what marks a run's tables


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
    "votes": rule.BOOLEAN | _COLUMNS | rule.NONE,
    "annotator": _COLUMN,
    "features": _COLUMNS | _SLICE | rule.NONE,
    "decimal": rule.one_of("auto", ".", ","),
    "encoding": rule.Rule("the name of a text encoding", _is_encoding) | rule.NONE,
    "header": rule.one_of("auto") | rule.BOOLEAN,
    "sheet": rule.TEXT | rule.NONE,
    "separator": rule.TEXT | rule.NONE,
    "multi_label": rule.BOOLEAN,
    "by_group": rule.BOOLEAN,
    "allow_nan": rule.BOOLEAN,
    "on_error": rule.one_of("raise", "drop"),
    "max_bytes": rule.Rule("a number > 0", lambda v: v == np.inf or rule.POSITIVE.allows(v)),
}


@dataclass
class Columns:
    """The loaders' options of the same names."""

    bag_id: Column = "auto"
    label: Any = "auto"
    group: Column | None = "auto"
    site: Column | None = "auto"
    votes: Any = None
    annotator: Column = "auto"
    header: bool | str = "auto"
    sheet: str | None = None
    encoding: str | None = None
    max_bytes: float = MAX_BYTES

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> Self:
        """Pick the options from a function's arguments."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    @property
    def labels(self) -> list[Column]:
        """The columns of labels, as they were given."""
        return list(self.label) if np.ndim(self.label) else [self.label] * (self.label is not None)

    @property
    def names(self) -> list[str]:
        """The columns that were given by name."""
        given = self.bag_id, *self.labels, self.group, self.site, self.annotator
        given += tuple(self.votes) if np.ndim(self.votes) else ()
        return [c for c in given if isinstance(c, str) and c != "auto" and not is_position(c)]

    def open(self, source: Any, *hints: str) -> Sheet:
        """Open a table whose header, if it has one, holds these columns."""
        # The usual names of groups are no sign of a header: "case" and "patient" are labels too.
        expected, usual = self.names, [*hints, *USUAL["bag_id"], *USUAL["label"]]
        expected += USUAL["bag_id"] if self.bag_id == "auto" else ()
        expected += USUAL["label"] if self.labels == ["auto"] else ()
        options = self.header, self.max_bytes, self.encoding, self.sheet
        return Sheet(source, expected, usual, *options)

    def open_votes(self, source: Any) -> Sheet:
        """Open a table of votes, whose header may hold nothing but the names of annotators."""
        hints = *USUAL["bag_id"], *USUAL["label"], *USUAL["annotator"]
        return Sheet(source, self.names, hints, True, self.max_bytes, self.encoding, self.sheet)

    def reserved(self, classes: set[str]) -> set[str]:
        """Return the names that describe a bag in any table. A feature may have a class's name."""
        usual = (name for role in ("bag_id", "label", "group") for name in USUAL[role])
        return (set(map(plain_name, self.names)) - classes) | set(map(plain_name, usual)) - {"task"}

    def find(self, sheet: Sheet, role: str) -> int | None:
        """Return the position of the groups, sites or annotators, if they are wanted and there."""
        column = getattr(self, role)
        return None if column is None else sheet.find(column, USUAL[role])

    def find_ids(self, sheet: Sheet) -> int:
        """Return the position of the ids."""
        if (found := sheet.find(self.bag_id, id_names(sheet))) is None:
            raise self._lacking(sheet, "bag_id")
        return found

    def find_labels(self, sheet: Sheet, frame: Any = None, taken: Any = ()) -> list[int]:
        """Return the positions of the labels. Given the ``frame``, look for ticks too."""
        boxes, found = checkboxes(sheet), []
        for column in self.labels:
            if plain_name(column) in boxes and not sheet.has(column):
                found += boxes[plain_name(column)]
            elif (position := sheet.find(column, USUAL["label"])) is not None:
                found.append(position)
            elif len(boxes) == 1:
                found += next(iter(boxes.values()))
            else:
                return self._find_ticks(sheet, frame, taken)
        chosen = {plain_name(sheet.names[column]) for column in found}
        is_output = any(all(map(sheet.has, marks)) for marks in _OUTPUTS)
        if is_output and chosen & {"label", "predicted"}:
            raise ValueError(
                "it was written by a model, whose guesses must not become labels. Use your "
                "original table, and put the labels that you have checked in a table with the "
                f"columns id and label, as {option('corrections')}"
            )
        return found

    def _find_ticks(self, sheet: Sheet, frame: Any, taken: Any) -> list[int]:
        others = [c for c, name in enumerate(sheet.names) if name and c not in taken]
        ticks = [] if frame is None else [c for c in others if holds_ticks(frame[c])]
        if len(ticks) > 1 and ticks == others:
            return ticks
        names = name_items("column", [sheet.names[column] for column in ticks])
        hint = f", which may list ticks such as the {names}" * (len(ticks) > 1)
        raise self._lacking(sheet, "label", hint)

    def _lacking(self, sheet: Sheet, role: str, more: str = "") -> ValueError:
        usual = " or ".join(map(repr, USUAL[role]))
        return ValueError(
            f"it has no column {usual}, so pass {option(role)}{more}. {sheet.describe()}"
        )


class FixedColumns(Columns):
    """Those of corrections and audits, which no option can name."""

    def _lacking(self, sheet: Sheet, role: str, more: str = "") -> ValueError:
        return ValueError(f"its columns must be named id and label. {sheet.describe()}")


def id_names(sheet: Sheet) -> list[str]:
    """Return the usual names of ids, best first. Beside a task and a worker, "id" counts votes."""
    is_long = any(map(sheet.has, USUAL["annotator"]))
    return sorted(USUAL["bag_id"], key=lambda name: is_long and name in ("id", "filename"))


def refuse(frame: Any, faulty: Any, problem: str, remedy: str = "") -> None:
    """Raise, naming the rows, if any is faulty."""
    if (faulty := np.asarray(faulty)).any():
        raise ValueError(f"{problem} in {name_items('row', frame.index[faulty])}. {remedy}")
