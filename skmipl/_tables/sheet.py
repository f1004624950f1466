"""Find the table in a file as people save it, and have pandas parse it."""

import re
import zipfile
from collections.abc import Callable, Sequence, Set
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skmipl._labels.text import is_placeholder
from skmipl._tables.label_studio import read_label_studio
from skmipl._tables.svm_rows import are_svm_rows, read_svm_rows
from skmipl._tables.text import SEPARATORS, TextFile
from skmipl._utils.files import (
    MAX_BYTES,
    check_archive,
    check_size,
    read_text,
    refuse_pointer,
    reporting_damage,
)
from skmipl._utils.messages import name_items, option

Column = str | int
Rows = list[list[str]]

JOINER = "\x1f"  # not a null, where older pandas stops comparing strings
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GUARDED = re.compile(r"'('*\s*[=+@-]|[\t\r])")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d+:[A-Z]{1,3}\d+)"')
# A formula that gave an empty text is marked as "str".
_UNCOMPUTED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^>]*"str")[^>]*><f>[^<]*</f><v(?: ?/|></v)>')
_FIRST_ROWS = 40  # in which to look for the header


class NoRowsError(ValueError):
    """A table has at most a header."""


def doubtful_header() -> str:
    """Ask whether the first row names the columns."""
    choices = f"{option('header', True)} or {option('header', False)}"
    return f"its first row could be a header or data. Pass {choices}"


def plain_name(name: Any) -> str:
    """Return a column's name without its case and spacing, so that "PatientID" is "patient_id"."""
    return re.sub(r"^#\s*|(?<=[^\W_])[\s_.-]+(?=[^\W\d_])", "", str(name).strip().casefold())


def is_position(column: Column) -> bool:
    """Tell whether a column is given by a number, which a command line spells as text."""
    return re.fullmatch(r"-?\d+", str(column)) is not None


def as_text(cell: Any) -> str:
    """Return a cell as a spreadsheet shows it, with a collection's labels joined by JOINER."""
    if isinstance(cell, str):
        text = cell.strip()  # an apostrophe keeps a spreadsheet from evaluating what follows it
        return text[1:].strip() if text[:1] == "'" and _GUARDED.match(text) else text
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, list | tuple | Set | np.ndarray):
        return JOINER.join(map(as_text, cell))
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


class Sheet:
    """A table from a DataFrame, or from a text, Excel, Parquet or JSON file.

    ``expected`` are the names that the header must hold some of. Without any, the first full row
    is the header if it holds one of the ``hints``, or has words above numbers.
    """

    may_lack_header = False  # whether its first row was taken for data on a guess
    names: list[str]  # empty strings without a header
    _uncomputed: Set[int] = frozenset()  # columns of formulas that no spreadsheet has opened
    _parse: Callable[[Sequence[int], str], Any]

    def __init__(
        self,
        source: Any,
        expected: Sequence[str],
        hints: Sequence[str],
        header: bool | str = True,
        max_bytes: float = MAX_BYTES,
        encoding: str | None = None,
        page: str | None = None,
    ) -> None:
        self._expected, self._header = set(map(plain_name, expected)), header
        self._hints, self._encoding = set(map(plain_name, hints)), encoding
        self._page = page
        source = source.to_pandas() if hasattr(source, "to_pandas") else source  # polars, Arrow
        if isinstance(source, pd.DataFrame):
            self._take_frame(source, range(len(source)))
            return
        if not isinstance(source, str | PathLike):
            raise TypeError(f"Expected a path, or a pandas or polars DataFrame; got {type(source)}")
        path = Path(source).expanduser()
        if path.is_dir():
            raise ValueError("it is a folder; expected one file, or a DataFrame")
        if not path.stat().st_size:
            raise ValueError("it is empty")
        refuse_pointer(path)
        readers = dict.fromkeys([".xlsx", ".xlsm", ".xls"], self._open_excel)
        readers |= dict.fromkeys([".parquet", ".pq"], self._open_parquet)
        readers[".json"] = self._open_json
        readers.get(path.suffix.lower(), self._open_text)(path, max_bytes)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(plain_name(name), []).append(position)
        return positions

    def __len__(self) -> int:
        return len(self.names)

    def has(self, column: Column) -> bool:
        """Tell whether a column has this name."""
        return isinstance(column, str) and plain_name(column) in self._positions

    def find(self, column: Column, usual: Sequence[str] = ()) -> int | None:
        """Return the position of a column. "auto" is the first ``usual`` one, or None."""
        if column == "auto" and usual:
            return next((self.find(name) for name in usual if self.has(name)), None)
        if is_position(column) and not self.has(column) and -len(self) <= int(column) < len(self):
            return int(column) % len(self)
        if not self.has(column):
            raise ValueError(f"it has no column {column!r}. {self.describe()}")
        alike = self._positions[plain_name(column)]
        if len(found := [i for i in alike if self.names[i] == column] or alike) > 1:
            raise ValueError(f"it has {len(found)} columns named {column!r}. Give a position")
        if found[0] in self._uncomputed:
            raise ValueError(
                f"{self.title(found[0])} has formulas whose results were never saved. Open the "
                "file in a spreadsheet, and save it again"
            )
        return found[0]

    def describe(self) -> str:
        """List the columns, for an error."""
        if not any(self.names):
            return f"It has {len(self.names)} columns and no header, so give positions from 0"
        return f"Its header has the {name_items('column', self.names, 12)}"

    def title(self, column: int) -> str:
        """Name a column, for an error."""
        return f"column {self.names[column] or column!r}"

    def read(self, text: Sequence[int], decimal: str = ".") -> Any:
        """Return the rows that hold anything, indexed as the file numbers them.

        Columns are numbered from 0. Those in ``text`` are categorical, and keep their spelling.
        """
        frame = self._parse(text, decimal)
        for column in text:
            try:
                codes, cells = pd.factorize(frame[column])
            except TypeError:  # cells that are lists
                codes, cells = pd.factorize(frame[column].map(as_text))
            merged, texts = pd.factorize(np.array([*map(as_text, cells.tolist()), ""], object))
            frame[column] = pd.Categorical.from_codes(merged[codes], texts, validate=False)
        if not text:
            return frame
        doubtful = frame.iloc[np.flatnonzero(frame[text[0]] == "")]
        empty = [row for row, *cells in doubtful.itertuples() if not any(map(as_text, cells))]
        frame = frame.drop(index=empty) if empty else frame
        if not len(frame):
            raise NoRowsError("it has no rows")
        return frame

    def _take_frame(self, frame: Any, rows: Sequence[int]) -> None:
        if named := [n for n in frame.index.names if n is not None and n not in frame.columns]:
            frame = frame.reset_index(named)  # an index with a name is a column
        numbered = list(frame.columns) == list(range(frame.shape[1]))
        self.names = ["" if numbered else as_text(name) for name in frame.columns]
        self._parse = lambda *_: frame.set_axis(range(frame.shape[1]), axis=1).set_axis(rows)

    def _open_parquet(self, path: Path, max_bytes: float) -> None:
        from pyarrow import parquet

        with reporting_damage():
            sizes = parquet.read_metadata(path)
        check_size(4 * sizes.num_rows * sizes.num_columns, max_bytes)
        with reporting_damage():
            self._take_frame(pd.read_parquet(path), range(sizes.num_rows))

    def _open_json(self, path: Path, max_bytes: float) -> None:
        frame = read_label_studio(read_text(path, max_bytes, self._encoding))
        self._take_frame(frame, range(len(frame)))

    def _open_excel(self, path: Path, max_bytes: float) -> None:
        marks: dict[str, tuple[list[bytes], list[bytes]]] = {}
        with reporting_damage(), pd.ExcelFile(path) as book:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    check_archive(archive, max_bytes)
                    for page in book.book.worksheets:
                        check_size(8 * (page.max_row or 0) * (page.max_column or 0), max_bytes)
                        # openpyxl tells these only after it has built an object for every cell.
                        xml = archive.read(page._worksheet_path)
                        marks[page.title] = _MERGED.findall(xml), _UNCOMPUTED.findall(xml)
            options = {"header": None, "dtype": object, "na_filter": False}
            pages = pd.read_excel(book, sheet_name=None, **options)
        starts = {
            name: [list(map(as_text, row)) for row in page[:_FIRST_ROWS].to_numpy()]
            for name, page in pages.items()
        }
        chosen = self._find_page(starts)
        cells, start = pages[chosen], self._find_header(starts[chosen])
        merged, uncomputed = marks.get(chosen, ([], []))
        self._uncomputed = {left for left, row, *_ in _bounds(uncomputed) if row >= start}
        cells = _unmerged(cells, merged, start).set_axis(cells.index + 1)[start:]
        self._parse = lambda *_: cells.where(cells != "")

    def _find_page(self, starts: dict[str, Rows]) -> str:
        """Return the sheet of a workbook that holds the table, given the first rows of each."""
        fits = {name: self._fit(rows)[:2] for name, rows in starts.items()}
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        if self._page is None:
            best = [
                a for a in best if not any(_explains(starts[a], starts[b]) for b in {*best} - {a})
            ]
        else:
            best = [name for name in starts if plain_name(name) == plain_name(self._page)]
        if len(best) != 1:
            raise ValueError(
                f"the table could be on the {name_items('sheet', best or starts)}. Name one with "
                f"{option('sheet')}, or save it as a file of its own"
            )
        return best[0]

    def _open_text(self, path: Path, max_bytes: float) -> None:
        file = TextFile(path, _FIRST_ROWS, max_bytes, self._encoding)
        if are_svm_rows(file.lines):
            frame = read_svm_rows(file.content or file.converted(), max_bytes)
            return self._take_frame(frame, frame.index)
        splits = {separator: file.split(separator) for separator in SEPARATORS}
        fits = {separator: self._fit(rows) for separator, rows in splits.items()}
        if fits[","][0] >= max(fits[" "][0], 1):  # one column, whose ids may hold spaces
            del fits[" "]
        separator = max(fits, key=fits.__getitem__)
        start = self._find_header(splits[separator])
        self._parse = partial(file.parse, separator, start, len(self.names))

    def _fit(self, rows: Rows) -> tuple[int, bool, bool, int]:
        """Score a way to split rows: by the names found, by one width, and by the numbers."""
        known, cells = self._expected or self._hints, [cell for row in rows for cell in row]
        numbers = sum(1 if NUMBER.fullmatch(cell) else -("," in cell) for cell in cells)
        names = max((_likeness(row, known) for row in rows), default=(0, False))
        return *names, len({len(row) for row in rows if any(row)}) == 1, numbers

    def _find_header(self, rows: Rows) -> int:
        """Set the names of the columns, and return the number of rows above the data."""
        filled = [sum(map(bool, row)) for row in rows]
        if not any(filled):
            raise NoRowsError("it has no rows")
        # Comments may repeat the names, as cBioPortal's do. But the header may itself be one.
        is_plain = [not "".join(row).startswith("#") for row in rows]
        scores = [_likeness(row, self._expected) for row in rows]
        top = max(range(len(rows)), key=lambda i: (scores[i][0] > 0 and is_plain[i], scores[i]))
        is_header = self._header is not False
        if not (is_header and scores[top][0]):
            full = [i for i, count in enumerate(filled) if count > max(filled) / 2]  # no titles
            is_named = _likeness(rows[full[0]], self._hints)[0] and is_plain.count(False) < 2
            top = full[0] if is_named else next((i for i in full if is_plain[i]), full[0])
            if self._header == "auto":
                is_header = self._names_columns(rows[top:])
                self.may_lack_header = not is_header
        for number, row in enumerate(rows[top:], top + 1):
            if is_header and any(row[len(rows[top]) :]):
                raise ValueError(
                    f"row {number} has {len(row)} cells, but the header has {len(rows[top])}. Name "
                    "every column, and put quotes around any cell that holds the separator"
                )
        names = rows[top] if is_header else []
        self.names = names + [""] * (max(map(len, rows[top:])) - len(names))
        return top + is_header

    def _names_columns(self, rows: Rows) -> bool:
        """Tell whether the first row is a header, where no expected name says so."""
        first, *below = (row for row in rows if any(row))
        if _likeness(first, self._hints)[0]:
            return True
        if self._expected:  # the caller will fail, and should list the names if there are any
            return not any(map(NUMBER.fullmatch, first))
        columns = zip(first, *(row for row in below if len(row) >= len(first)), strict=False)
        above = [top for top, *rest in columns if rest and all(map(NUMBER.fullmatch, rest))]
        numbers = [cell for cell in above if NUMBER.fullmatch(cell)]
        words = [c for c in {*above} - {*numbers} if re.search(r"[^\W\d]", c)]
        words = [word for word in words if not is_placeholder(word)]
        counts = len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))
        if counts or (words and numbers):
            raise ValueError(doubtful_header())
        return bool(words)


def _bounds(ranges: list[bytes]) -> list[list[int]]:
    """Return the left, top, right and bottom of ranges like A2:A5, counting from 0."""
    from openpyxl.utils import range_boundaries  # type: ignore[import-untyped]

    return [[end - 1 for end in range_boundaries(found.decode())] for found in ranges]


def _unmerged(cells: Any, ranges: list[bytes], start: int) -> Any:
    """Give a cell that spans several rows below the header to each of them."""
    values = cells.to_numpy(copy=True)
    for left, top, _, bottom in _bounds(ranges):
        if top >= start:
            values[top : bottom + 1, left : left + 1] = values[top : top + 1, left : left + 1]
    return pd.DataFrame(values, dtype=object)


def _explains(rows: Rows, table: Rows) -> bool:
    """Tell whether a column lists the names in another table's header, as in a codebook."""
    header = {*map(plain_name, max(table, key=lambda row: sum(map(bool, row)), default=[]))} - {""}
    listed = (header & {*map(plain_name, column)} for column in zip(*rows, strict=True))
    return max(map(len, listed), default=0) > 1


def _likeness(row: list[str], names: set[str]) -> tuple[int, bool]:
    """Score a row as the header: by the names that it holds, and by having several cells."""
    return len(names & set(map(plain_name, row))), sum(map(bool, row)) > 1
