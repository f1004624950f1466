"""Find the table in a file as people save it, and have pandas parse it."""

import re
import zipfile
from collections.abc import Callable, Sequence, Set
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._labels.text import is_placeholder
from skmipl._utils.files import check_archive, check_size, refuse_pointer, reporting_damage
from skmipl._utils.messages import name_items
from skmipl.datasets._svm_rows import are_svm_rows, read_svm_rows
from skmipl.datasets._tables.text import SEPARATORS, TextFile

Column = str | int
Rows = list[list[str]]

JOINER = "\x1f"  # not a null, where older pandas stops comparing strings
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
DOUBTFUL_HEADER = "its first row could be a header or data. Pass header=True or False"
_FIRST_ROWS = 40  # in which to look for the header


def plain_name(name: Any) -> str:
    """Return a column's name without its case and spacing."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def as_text(cell: Any) -> str:
    """Return a cell as a spreadsheet shows it, with a collection's labels joined by JOINER."""
    if isinstance(cell, str):
        text = cell.strip()  # an apostrophe keeps a spreadsheet from evaluating what follows it
        return text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, list | tuple | Set | np.ndarray):
        return JOINER.join(map(as_text, cell))
    import pandas

    if pandas.isna(cell) is True:
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()


class Sheet:
    """A table from a DataFrame, or from a text, Excel or Parquet file.

    ``expected`` are the names that the header must hold some of. Without any, the first full row
    is the header if it holds one of the ``hints``, or has words above numbers.
    """

    may_lack_header = False  # whether its first row was taken for data on a guess
    names: list[str]  # empty strings without a header
    _parse: Callable[[Sequence[int], str], Any]

    def __init__(
        self,
        source: Any,
        expected: Sequence[str],
        hints: Sequence[str],
        header: bool | str,
        max_bytes: float,
        encoding: str | None,
    ) -> None:
        import pandas

        self._pandas = pandas
        self._expected, self._header = set(map(plain_name, expected)), header
        self._hints, self._encoding = set(map(plain_name, hints)), encoding
        source = source.to_pandas() if hasattr(source, "to_pandas") else source  # polars, Arrow
        if isinstance(source, self._pandas.DataFrame):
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
        readers.get(path.suffix.lower(), self._open_text)(path, max_bytes)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(plain_name(name), []).append(position)
        return positions

    def find(self, column: Column, usual: Sequence[str] = ()) -> int | None:
        """Return the position of a column. "auto" is the first ``usual`` one, or None."""
        if column == "auto" and usual:
            return next((self.find(name) for name in usual if name in self._positions), None)
        if not isinstance(column, str) and -len(self.names) <= column < len(self.names):
            return int(column) % len(self.names)
        if not isinstance(column, str) or not (alike := self._positions.get(plain_name(column))):
            raise ValueError(f"it has no column {column!r}. {self.describe()}")
        if len(found := [i for i in alike if self.names[i] == column] or alike) > 1:
            raise ValueError(f"it has {len(found)} columns named {column!r}. Give a position")
        return found[0]

    def describe(self) -> str:
        """List the columns, for an error."""
        if not any(self.names):
            return f"It has {len(self.names)} columns and no header, so give positions from 0"
        return f"It has the {name_items('column', self.names, 12)}"

    def title(self, column: int) -> str:
        """Name a column, for an error."""
        return f"column {self.names[column] or column!r}"

    def read(self, text: Sequence[int], decimal: str = ".") -> Any:
        """Return the rows that hold anything, indexed as the file numbers them.

        Columns are numbered from 0. Those in ``text`` are categorical, and keep their spelling.
        """
        pandas, frame = self._pandas, self._parse(text, decimal)
        for column in text:
            try:
                codes, cells = pandas.factorize(frame[column])
            except TypeError:  # cells that are lists
                codes, cells = pandas.factorize(frame[column].map(as_text))
            merged, texts = pandas.factorize(np.array([*map(as_text, cells.tolist()), ""], object))
            frame[column] = pandas.Categorical.from_codes(merged[codes], texts, validate=False)
        doubtful = frame.iloc[np.flatnonzero(frame[text[0]] == "")]
        empty = [row for row, *cells in doubtful.itertuples() if not any(map(as_text, cells))]
        frame = frame.drop(index=empty) if empty else frame
        if not len(frame):
            raise ValueError("it has no rows")
        return frame

    def _take_frame(self, frame: Any, rows: Sequence[int]) -> None:
        if named := [n for n in frame.index.names if n is not None and n not in frame.columns]:
            frame = frame.reset_index(named)  # an index with a name is a column
        numbered = list(frame.columns) == list(range(frame.shape[1]))
        self.names = ["" if numbered else as_text(name) for name in frame.columns]
        self._parse = lambda *_: frame.set_axis(range(frame.shape[1]), axis=1).set_axis(rows)

    def _open_parquet(self, path: Path, max_bytes: float) -> None:
        import pyarrow.parquet

        parquet = pyarrow.parquet
        with reporting_damage():
            sizes = parquet.read_metadata(path)
        check_size(4 * sizes.num_rows * sizes.num_columns, max_bytes)
        with reporting_damage():
            self._take_frame(self._pandas.read_parquet(path), range(sizes.num_rows))

    def _open_excel(self, path: Path, max_bytes: float) -> None:
        with reporting_damage(), self._pandas.ExcelFile(path) as book:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    check_archive(archive, max_bytes)
                for page in book.book.worksheets:
                    check_size(8 * (page.max_row or 0) * (page.max_column or 0), max_bytes)
            options = {"header": None, "dtype": object, "na_filter": False}
            pages = self._pandas.read_excel(book, sheet_name=None, **options)
        starts = {
            name: [list(map(as_text, row)) for row in page[:_FIRST_ROWS].to_numpy()]
            for name, page in pages.items()
        }
        fits = {name: self._fit(rows)[:2] for name, rows in starts.items()}
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            raise ValueError(
                f"the table could be on the {name_items('sheet', best)}. Pass one of them, as "
                "pandas.read_excel(path, sheet_name=...)"
            )
        cells, start = pages[best[0]], self._find_header(starts[best[0]])
        cells = cells.set_axis(cells.index + 1)[start:]
        self._parse = lambda *_: cells.where(cells != "")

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

    def _fit(self, rows: Rows) -> tuple[int, bool, int]:
        """Score a way to split rows: by the names found, and then by the numbers."""
        known, cells = self._expected or self._hints, [cell for row in rows for cell in row]
        numbers = sum(1 if NUMBER.fullmatch(cell) else -("," in cell) for cell in cells)
        return (*max((_likeness(row, known) for row in rows), default=(0, False)), numbers)

    def _find_header(self, rows: Rows) -> int:
        """Set the names of the columns, and return the number of rows above the data."""
        filled = [sum(map(bool, row)) for row in rows]
        if not any(filled):
            raise ValueError("it has no rows")
        top = max(range(len(rows)), key=lambda i: _likeness(rows[i], self._expected))
        is_header = self._header is not False
        if not (is_header and _likeness(rows[top], self._expected)[0]):
            # A title fills few cells.
            top = next(i for i, count in enumerate(filled) if count > max(filled) / 2)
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
            raise ValueError(DOUBTFUL_HEADER)
        return bool(words)


def _likeness(row: list[str], names: set[str]) -> tuple[int, bool]:
    """Score a row as the header: by the names that it holds, and by having several cells."""
    return len(names & set(map(plain_name, row))), sum(map(bool, row)) > 1
