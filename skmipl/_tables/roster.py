"""What tables say of each bag, and why some bags cannot be used."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from skmipl._labels.text import find_placeholders, is_placeholder, outline, respell_alike
from skmipl._tables.ballots import Ballots
from skmipl._tables.columns import USUAL, Columns, id_names, refuse
from skmipl._tables.legend import LEFT_OUT, MISSING, Legend, whole
from skmipl._tables.sheet import Sheet, doubtful_header, is_position
from skmipl._tables.ticks import join_columns
from skmipl._utils.files import naming
from skmipl._utils.ids import match_ids
from skmipl._utils.messages import abridge, by_reason, name_items, option, warn
from skmipl.exceptions import DataWarning


@dataclass
class Roster:
    """Bags in the order of their first rows. Each array has an entry for each."""

    ids: np.ndarray
    id_name: str = ""  # of their column
    groups: np.ndarray | None = None
    sites: np.ndarray | None = None
    cells: np.ndarray | None = None  # the labels as they are written
    meanings: np.ndarray | None = None
    ballots: Ballots | None = None
    table: pd.DataFrame | None = None  # the other columns
    faults: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    rows: dict[str, list[int]] = field(default_factory=dict)  # where each fault lies
    of_patients: set[str] = field(default_factory=set)  # whose rows are the clinical table's

    @property
    def kept(self) -> np.ndarray:
        """The positions of the bags that are still in."""
        out = self.faults.keys() | self.left_out.keys()
        return np.flatnonzero([bag not in out for bag in self.ids.tolist()])

    def blame(self, bags: Any, reason: str, rows: Any = None) -> None:
        """Note the first fault of some ids, with a row for each."""
        bags = list(map(str, bags))
        new = {bag for bag in bags if bag not in self.faults and bag not in self.left_out}
        for number, bag in enumerate(bags):
            if bag in new:
                self.faults[bag] = reason
                self.rows.setdefault(bag, []).extend([] if rows is None else [rows[number]])

    def adopt(self, other: "Roster", places: np.ndarray, lacking: str) -> Self:
        """Take what another table says, given the position in it of each of these bags."""
        names = "groups", "sites", "cells", "meanings"
        taken = {n: values[places] for n in names if (values := getattr(other, n)) is not None}
        own = {n: values for n in ("groups", "sites") if (values := getattr(self, n)) is not None}
        table = other.table.iloc[places].reset_index(drop=True)  # type: ignore[union-attr]
        table = table if self.table is None else table.assign(**self.table)
        joined = replace(self, **taken | own, table=table)
        joined.blame(self.ids[places < 0], lacking)
        is_found = places >= 0
        keys = other.ids[places[is_found]].tolist()
        for bag, key in zip(self.ids[is_found].tolist(), keys, strict=True):
            if key in other.left_out:
                joined.faults.pop(bag, None)
                joined.left_out[bag] = other.left_out[key]
            elif key in other.faults:
                joined.faults[bag], joined.rows[bag] = other.faults[key], other.rows[key]
        return joined

    def refuse_doubts(self, legend: Legend) -> None:
        """Judge the labels of the bags that are still in, and of those that only lack one."""
        if self.cells is not None:
            kept = [self.faults.get(bag, MISSING) == MISSING for bag in self.ids.tolist()]
            legend.refuse_doubts(Counter(self.cells[kept]))

    def report(self, where: Any, on_error: str) -> None:
        """Name the bags that cannot be used, in one error or one warning."""
        if self.left_out and len(self.left_out) == len(self.ids):
            raise ValueError(f"The {option('codes')} leave out every bag of {where}.")
        if not self.faults:
            return
        by_cause = by_reason(self.faults)
        lines = (abridge(self._describe(*fault), 600) for fault in by_cause.items())
        n_bags = len({*self.ids.tolist(), *self.faults}) - len(self.left_out)
        text = f"{len(self.faults)} of the {n_bags} bags of {where} cannot be used:"
        text += f"{abridge(''.join(lines), 1500)}\n"
        if MISSING in by_cause:
            text += (
                f"A table of {option('codes')} can let a missing label stand for any class. If a "
                f"bag may have several true labels or none, pass {option('multi_label', True)}.\n"
            ) * (on_error == "raise")
        if len(self.faults) == n_bags:
            raise ValueError(text.rstrip())
        if on_error == "raise":
            raise ValueError(
                f"{text}Mend them, or leave them out with {option('on_error', 'drop')}."
            )
        warn(f"{text}They were dropped with their labels.", DataWarning)

    def _describe(self, cause: str, ids: list[str]) -> str:
        rows = sorted({row for bag in ids for row in self.rows.get(bag, ())})
        what, stop, remedy = cause.partition(". ")
        where = f" in {name_items('row', rows)}" if rows else ""
        where += " of the clinical table" * bool(rows and self.of_patients.issuperset(ids))
        return f"\n- {name_items('id', ids)}: {what}{where}{stop}{remedy}."


@dataclass
class Rows:
    """The rows of a table, each with the number of its bag."""

    sheet: Sheet
    frame: Any
    bag_id: int

    def __post_init__(self) -> None:
        ids, title = self.frame[self.bag_id], self.sheet.title(self.bag_id)
        refuse(self.frame, ids == "", f"{title} has no id")
        self.owner, names = _distinct(ids)
        self.first = np.flatnonzero(np.diff(np.maximum.accumulate(self.owner), prepend=-1) > 0)
        self.roster = Roster(np.array(names), self.sheet.names[self.bag_id])
        is_error = [name[:1] == "#" and is_placeholder(name) for name in names]  # "NA" may be an id
        faulty = np.flatnonzero(np.array(is_error)[self.owner])
        self.blame(faulty, "its id is a spreadsheet's error")

    def blame(self, rows: np.ndarray, reason: str) -> None:
        """Note a fault of the bags of these rows."""
        bags = self.roster.ids[self.owner[rows]]
        self.roster.blame(bags, reason, self.frame.index[rows].tolist())

    def agree(self, codes: np.ndarray, is_blank: np.ndarray, conflict: str) -> np.ndarray:
        """Return the row that speaks for each bag. Blanks do so only if there is nothing else."""
        chosen = self.first.copy()
        if is_blank[chosen].any():
            filled = np.flatnonzero(~is_blank)
            bags, places = np.unique(self.owner[filled], return_index=True)
            chosen[bags] = filled[places]
        differing = np.flatnonzero(~is_blank & (codes != codes[chosen][self.owner]))
        self.blame(np.r_[chosen[self.owner[differing]], differing], conflict)
        return chosen

    def read_names(self, column: int | None, noun: str) -> np.ndarray | None:
        """Return each bag's group or site, or "". Spellings such as "P1" and "p1" are one."""
        if column is None:
            return None
        codes, texts = _distinct(self.frame[column])
        missing = find_placeholders(texts)
        spelt = respell_alike("" if text in missing else text for text in texts)
        same, names = pd.factorize(np.array(spelt, object))
        codes, names = same[codes], names.astype(str)
        remedy = f"{option(noun, None)} ignores that column"
        chosen = self.agree(codes, (names == "")[codes], f"it has different {noun}s. {remedy}")
        if noun == "group":
            self.blame(chosen[names[codes[chosen]] == ""], f"it has no group. {remedy}")
        return names[codes[chosen]]

    def read_labels(self, columns: list[int], legend: Legend, *, one_suffices: bool) -> None:
        """Give the roster its labels. ``one_suffices`` if a bag's other rows may be blank."""
        if len(columns) > 1:
            codes, cells, legend.order = join_columns(self.sheet, self.frame, columns, legend)
        else:
            codes, cells = _distinct(self.frame[columns[0]])
        meanings = np.fromiter(legend.read(cells), object)
        is_missing = (meanings == MISSING)[codes]
        if not one_suffices:
            self.blame(np.flatnonzero(is_missing), MISSING)
        keys = (m if isinstance(m, str) else frozenset(map(whole, m)) for m in meanings)
        conflict = "it has different labels" + one_suffices * (
            f". If they are votes, name the column of annotators with {option('annotator')}"
        )
        chosen = self.agree(pd.factorize(np.fromiter(keys, object))[0][codes], is_missing, conflict)
        roster, own = self.roster, codes[chosen]
        roster.cells, roster.meanings = np.array(cells, object)[own], meanings[own]
        for number, meaning in enumerate(meanings):
            if meaning == LEFT_OUT:
                ids = [
                    bag for bag in roster.ids[own == number].tolist() if bag not in roster.faults
                ]
                roster.left_out |= dict.fromkeys(ids, f"{LEFT_OUT} {cells[number]!r}")
            elif isinstance(meaning, str):
                self.blame(chosen[own == number], meaning)
        # A first row with a bag and a label of its own may be the names of the columns.
        if self.sheet.may_lack_header and len(own) > 3 and (self.owner == 0).sum() == 1:
            sets = [m if isinstance(m, frozenset) else frozenset() for m in roster.meanings]
            if sets[0] and all(map(sets[0].isdisjoint, sets[1:])):
                raise ValueError(doubtful_header())

    def is_no_site(self, columns: Columns, site: int | None) -> bool:
        """Tell whether a column only has the name of sites, such as a well's fields of view."""
        if site is None or columns.site != "auto":
            return False
        cells = self.frame[site]
        counts = cells.where(cells != "").groupby(self.owner).nunique()
        return bool((counts > 1).mean() > 0.5)

    def shared_records(self) -> int | None:
        """Return REDCap's column of records, which are patients if some have several bags."""
        if (column := self.sheet.find("auto", ["record_id"])) is None:
            return None
        records = self.frame[column].iloc[self.first]
        return column if records[records != ""].duplicated().any() else None

    def describe_bags(self, group: int | None, site: int | None) -> Roster:
        """Return the roster, with the groups and the sites in these columns."""
        self.roster.groups = self.read_names(group, "group")
        self.roster.sites = self.read_names(site, "site")
        return self.roster

    def other_columns(self, columns: list[int]) -> pd.DataFrame:
        """Return the cells in each bag's first row."""
        cells, names = self.frame.iloc[self.first], self.sheet.names
        named = {names[column]: np.asarray(cells[column]) for column in columns if names[column]}
        return pd.DataFrame(named, index=range(len(cells)))


def _distinct(cells: Any) -> tuple[np.ndarray, list[str]]:
    """Return the number of each cell among the distinct ones, and those in order."""
    codes, found = cells.factorize()
    return codes, found.categories.to_numpy(object)[found.codes].tolist()


def find_sources(columns: Columns, sheet: Sheet, labels: list[int]) -> list[int | None]:
    """Return the positions of the groups and the sites. A column of labels is neither."""
    found = [columns.find(sheet, role) for role in ("group", "site")]
    return [None if column in labels else column for column in found]


def leave_to_either(columns: Columns, sheet: Sheet, other: Columns) -> None:
    """Look for the groups and sites in this table if it names them, and else in the other."""
    for role in "group", "site":
        if (name := getattr(other, role)) == "auto" or name is None:
            setattr(columns, role, name)
        elif sheet.has(name):
            setattr(columns, role, name)
            setattr(other, role, None)
        else:
            setattr(columns, role, None)


def read_roster(
    source: Any, columns: Columns, legend: Legend, keys: Any = (), key_names: Any = None
) -> Roster:
    """Read a table of labels or votes for the files or bags ``keys``.

    Given ``key_names``, its ids are in such a column, or else in a usual one or its first.
    """
    with naming(source, "the table of labels"):
        own = columns if key_names is None else replace(columns, bag_id=0)
        sheet = own.open(source, *key_names or ())
        frame = sheet.read(everything := range(len(sheet)))
        bag_id = _find_ids(sheet, frame, columns, keys, key_names)
        rows = Rows(sheet, frame, bag_id)
        sources = find_sources(columns, sheet, [])
        used = _read_answers(rows, columns, legend, [bag_id, *sources])
        if (ballots := rows.roster.ballots) is not None:
            left_out = rows.roster.ids[ballots.left_out(replace(legend, are_votes=True))].tolist()
            rows.roster.left_out = dict.fromkeys(left_out, f"{LEFT_OUT}s")
        if bag_id in used:
            raise ValueError(
                f"{option('bag_id')} and {option('label')} both name {sheet.title(bag_id)}"
            )
        rows.roster.table = rows.other_columns(sorted({*everything} - {bag_id, *used}))
        group, site = find_sources(columns, sheet, used)
        if group is None and columns.group == "auto":
            group = rows.shared_records()
        return rows.describe_bags(group, None if rows.is_no_site(columns, site) else site)


def _find_ids(sheet: Sheet, frame: Any, columns: Columns, keys: Any, key_names: Any) -> int:
    if key_names is not None:
        usual = sheet.find("auto", [*key_names, *USUAL["bag_id"]]) or 0
        return (_holders(frame, keys, [usual]) or _holders(frame, keys, frame) or [usual])[0]
    # Another column may name the files if the usual one only counts, as in Label Studio.
    found = sheet.find(columns.bag_id, id_names(sheet))
    if columns.bag_id == "auto" and (found is None or all(map(is_position, frame[found]))):
        are_files = found is not None and frame[found].isin(keys).any()
        if not are_files and len(holders := _holders(frame, keys, frame)) == 1:
            return holders[0]
    return columns.find_ids(sheet)


def _holders(frame: Any, keys: Any, columns: Any) -> list[int]:
    """Return the columns that hold the most keys, if any do. Numbers could as well be ages."""
    names = [key for key in map(str, keys) if not is_position(key)]
    counts = {column: (_match(frame[column].unique(), names) >= 0).sum() for column in columns}
    return [column for column, count in counts.items() if count == max(counts.values()) > 0]


def _match(wanted: Any, known: Any) -> np.ndarray:
    """Find ids, or else patients that look alike."""
    if (places := match_ids(wanted, known)).min() >= 0:
        return places
    return np.where(places < 0, match_ids(map(outline, wanted), map(outline, known)), places)


def _read_answers(rows: Rows, columns: Columns, legend: Legend, taken: list[Any]) -> list[int]:
    """Give the roster its labels or its votes, and return their columns."""
    sheet, frame, roster = rows.sheet, rows.frame, rows.roster
    if columns.label is None:
        return []
    is_declared = columns.annotator != "auto" or bool(np.ndim(columns.votes) or columns.votes)
    who = None if np.ndim(columns.votes) else columns.find(sheet, "annotator")
    repeats = len(roster.ids) < len(frame)  # otherwise it only notes who gave each label
    if not (is_declared or (columns.votes is None and who is not None and repeats)):
        labels = columns.find_labels(sheet, frame, taken)
        rows.read_labels(labels, legend, one_suffices=True)
        return labels
    if legend.multi_label:
        raise ValueError(f"votes cannot be combined with {option('multi_label', True)}")
    if who is not None:
        labels = columns.find_labels(sheet, frame, [*taken, who])
        codes, cells, legend.order = join_columns(sheet, frame, labels, legend)
        said = np.array(cells, object)[codes]
        roster.ballots = Ballots.long(rows.owner, roster.ids, frame[who], said, is_text=True)
        return [who, *labels]
    others = [c for c, name in enumerate(sheet.names) if name and c not in taken]
    listed: Any = map(sheet.find, columns.votes) if np.ndim(columns.votes) else others
    labels = list(listed)
    if repeats:
        naming_them = f"name the column of annotators with {option('annotator')}"
        remedy = f"If a row holds one vote, {naming_them}"
        refuse(frame, np.bincount(rows.owner)[rows.owner] > 1, "it repeats an id", remedy)
    names = [sheet.names[column] or str(column) for column in labels]
    roster.ballots = Ballots.wide(frame[labels].to_numpy(object), roster.ids, names, is_text=True)
    return labels


def join_clinical(
    slides: Roster, source: Any, columns: Columns, legend: Legend, key: Any
) -> Roster:
    """Give each slide the labels and the site of its patient, whose column is called ``key``."""
    if slides.groups is None:
        raise ValueError(
            f"To join {option('clinical')}, the table of slides needs a column of patients. Name "
            f"it with {option('group')}."
        )
    columns = replace(columns, group=None, header="auto", votes=False, annotator="auto")
    patients = read_roster(source, columns, legend, slides.groups, [str(key), *USUAL["group"]])
    places = _match(slides.groups.tolist(), patients.ids.tolist())
    lacking = f"its patient is not in the clinical table's column {patients.id_name!r}"
    is_faulty = np.isin(patients.ids[places], list(patients.faults))
    slides.of_patients = set(slides.ids[is_faulty].tolist())
    return slides.adopt(patients, places, lacking)
