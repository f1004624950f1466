"""Delimited text: the ways to split its first lines, and the call to pandas for the rest."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from skmipl._utils.files import check_size, read_text
from skmipl._utils.messages import option

SEPARATORS = ("\t", ",", ";", "|", " ")


class TextFile:
    """A file of text, in any encoding and perhaps compressed."""

    def __init__(self, path: Path, n_lines: int, max_bytes: float, encoding: str | None) -> None:
        self.path, self.max_bytes, self.encoding = path, max_bytes, encoding
        check_size(path.stat().st_size, max_bytes)
        with path.open("rb") as file:
            lines = [file.readline(2**24) for _ in range(n_lines)]
        # pandas is fastest on a file that it opens itself, so only unusual ones are converted.
        start = b"".join(lines)
        usual = not encoding and start.isascii() and not re.search(rb"^BZh|\0|\r(?!\n)", start)
        usual &= not any(line.count(b'"') % 2 for line in lines)  # a cell spans lines
        self.content = None if usual else self.converted()
        if self.content is not None:
            lines = list(islice(io.BytesIO(self.content), n_lines))
        self.lines = [line.decode() for line in lines if line]

    def converted(self) -> bytes:
        """Return the whole text in UTF-8, with line ends that pandas counts as we do."""
        content = read_text(self.path, self.max_bytes, self.encoding).encode()
        if b"\0" in content[:4096]:
            raise ValueError(
                f"it has null bytes. Name it .xlsx, .xls or .parquet, or pass {option('encoding')}"
            )
        return re.sub(rb"\r(?!\n)", b"\n", content)

    def split(self, separator: str) -> list[list[str]]:
        """Return the cells of the first lines."""
        reader = csv.reader(self.lines, delimiter=separator, skipinitialspace=True)
        try:
            return [[cell.strip() for cell in row] for row in reader]
        except csv.Error:  # a whole file in one cell
            return []

    def parse(
        self, separator: str, start: int, width: int, text: Sequence[int], decimal: str
    ) -> Any:
        """Return the rows below the first ``start``, numbered as in a spreadsheet."""
        options = {"sep": separator, "skiprows": start, "names": range(width), "decimal": decimal}
        options["skipinitialspace"] = separator == " " or f'{separator} "' in "".join(self.lines)
        if decimal == separator:  # quoted decimal commas, which pandas cannot parse
            text, options["decimal"] = range(width), "."
        # Asking for text slows pandas down, so first see whether it takes words for text anyway.
        rows = [row for row in self.split(separator)[start:] if len(row) == width]
        words = [c for c in text if any(re.search("[^-+.,\\deE]", row[c]) for row in rows)]
        frame = self._read_csv(set(text) - set(words), options)
        if any(pd.api.types.infer_dtype(frame[c]) != "string" for c in words):
            frame = self._read_csv(set(text), options)
        return frame.set_axis(range(start + 1, start + 1 + len(frame)))

    def _read_csv(self, text: set[int], options: dict[str, Any]) -> Any:
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(
                    self.path if self.content is None else io.BytesIO(self.content),
                    compression=None,
                    header=None,
                    dtype=dict.fromkeys(text, str) or None,
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    **options,
                )
        except UnicodeDecodeError:
            self.content = self.converted()
            return self._read_csv(text, options)
        except pd.errors.ParserError as error:
            raise ValueError(
                f"{str(error).rpartition('error: ')[2].strip()}. Put quotes around any cell that "
                f"holds {options['sep']!r}, and close them"
            ) from error
