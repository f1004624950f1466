"""Bags from a folder with one table of instances for each."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from skmipl._labels.text import is_placeholder
from skmipl._tables.columns import Columns
from skmipl._tables.numbers import (
    find_decimal,
    find_features,
    read_numbers,
    warn_of_blanks,
    warn_of_class_marks,
)
from skmipl._tables.sheet import Sheet, as_text, doubtful_header, plain_name
from skmipl._utils.messages import name_items, option, warn
from skmipl.bags import Bags
from skmipl.datasets._loading import NOT_FINITE
from skmipl.exceptions import DataWarning

TEXT_FORMATS = (".csv", ".tsv")


@dataclass
class TextBags:
    """Reads the files one by one, and keeps their values, as text cannot be read in parts."""

    features: Any
    decimal: str
    columns: Columns
    classes: set[str] = field(default_factory=set)  # as columns would be called
    values: dict[str, np.ndarray] = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)  # empty strings without a header
    doubts: dict[str, str] = field(default_factory=dict)  # what reading a bag warned of

    @classmethod
    def of(cls, example: Path, features: Any, *options: Any) -> Self | None:
        """Return a reader if the bags' files, such as this one, are text."""
        if example.suffix.lower() in TEXT_FORMATS:
            return cls(features, *options)
        if features is not None:
            raise ValueError(
                f"{option('features')} chooses columns of CSV files, but the bags are like "
                f"{example.name}. Leave it out, or pass {option('suffix', '.csv')}."
            )
        return None

    def read(
        self, bag: str, path: Path, is_checked: bool
    ) -> tuple[tuple[int, ...], np.dtype, None]:
        """Read one bag, and return the shape and type of its features. Text records no origin."""
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            try:
                values, self.names[bag] = self._parse(path, self.columns.header)
            except OSError as error:
                raise ValueError(f"it cannot be opened ({error.strerror})") from error
        if caught:
            self.doubts[bag] = " ".join(dict.fromkeys(str(doubt.message) for doubt in caught))
        if is_checked and not np.isfinite(values).all():
            del self.names[bag]
            raise ValueError(NOT_FINITE)
        self.values[bag] = values
        return values.shape, values.dtype, None

    def _parse(self, path: Path, header: bool | str) -> tuple[np.ndarray, list[str]]:
        named = [c for c in self.features if isinstance(c, str)] if np.ndim(self.features) else []
        sheet = Sheet(path, named, (), header, self.columns.max_bytes, self.columns.encoding)
        decimal = "." if self.decimal == "auto" else self.decimal
        frame = sheet.read([0], decimal).astype({0: object})
        if sheet.may_lack_header and all(map(_is_word, frame.iloc[0])):  # with no numbers below
            return self._parse(path, True)
        reserved = self.columns.reserved(self.classes)
        chosen = find_features(sheet, frame, self.features, [], reserved, set())
        if self.decimal == "auto" and (decimal := find_decimal(sheet, frame[chosen])) == ",":
            frame = sheet.read([0], decimal).astype({0: object})
        values, _ = read_numbers(sheet, frame[chosen], decimal, None)
        return values, [sheet.names[column] for column in chosen]

    def misnamed(self) -> dict[str, str]:
        """Return the bags whose columns cannot be paired with those of most, and why."""
        counts = Counter(tuple(sorted(names)) for names in self.names.values())
        usual = max(counts, key=counts.__getitem__, default=())
        starts = {tuple(np.nan_to_num(values[0], nan=np.inf)) for values in self.values.values()}
        # Numbers can be names, such as wavelengths. They then head every file, and all differ.
        alike = len(self.values) > 1 and len(starts) == 1 and len(set(*starts)) == len(usual)
        if alike and self.columns.header == "auto" and not any(usual):
            return dict.fromkeys(self.values, doubtful_header())
        order = next((names for names in self.names.values() if tuple(sorted(names)) == usual), [])
        return {
            bag: f"it has {_describe(names, order)}, where most have {_describe(order, names)}"
            for bag, names in self.names.items()
            if names != order and (tuple(sorted(names)) != usual or len(set(names)) < len(names))
        }

    def join(self, kept: list[str], allow_nan: bool) -> Bags:
        """Return these bags, with the columns of each in the order of the first."""
        if doubted := [bag for bag in kept if bag in self.doubts]:
            warn(
                f"Check {name_items('id', doubted)}. In the first: {self.doubts[doubted[0]]}",
                DataWarning,
            )
        if not allow_nan and (blank := [bag for bag in kept if np.isnan(self.values[bag]).any()]):
            warn_of_blanks(name_items("id", blank))
        order = self.names[kept[0]]
        if self.features is None and (marks := [n for n in order if self._marks_class(n, kept)]):
            warn_of_class_marks(marks)
            order = [name for name in order if name not in marks]
        for bag in kept:
            if self.names[bag] != order:
                place = {name: column for column, name in enumerate(self.names[bag])}
                self.values[bag] = self.values[bag][:, [place[name] for name in order]]
        bags = Bags([self.values[bag] for bag in kept])
        bags._names = np.array(order, dtype=object) if all(order) else None
        return bags

    def _marks_class(self, name: str, kept: list[str]) -> bool:
        """Judge by all files, as a count may well be 0 or 1 throughout one of them."""
        columns = (self.values[bag][:, self.names[bag].index(name)] for bag in kept)
        ticks = (np.isin(np.nan_to_num(column), (0, 1)).all() for column in columns)
        return plain_name(name) in self.classes and all(ticks)


def _is_word(cell: Any) -> bool:
    text = as_text(cell).casefold()
    return text[:1].isalpha() and not is_placeholder(text) and text not in ("true", "false", "inf")


def _describe(names: list[str], others: list[str]) -> str:
    """Say what sets some columns apart from others."""
    if not any(names):
        return f"{len(names)} columns without a header"
    shared = set(others)
    return f"the {name_items('column', [name for name in names if name not in shared] or names)}"
