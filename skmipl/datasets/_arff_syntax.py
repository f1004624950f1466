"""The syntax of ARFF. Neither SciPy nor liac-arff reads both relational and sparse rows."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._utils.files import read_text

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_DECLARATION = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^\s,][^,\t]*")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_SPARSE_VALUE = re.compile(rf"(\d+)\s+({_VALUE.pattern})|([^\s,]+)")
_QUOTED_OR_COMMENT = re.compile(rf"{_QUOTED}|%.*")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass
class Attribute:
    """A column. A nominal value is read as its position in ``values``."""

    name: str
    kind: str  # "numeric", "nominal", "string" or "relational"
    values: dict[str, int] = field(default_factory=dict)
    members: list["Attribute"] = field(default_factory=list)

    def read(self, token: str) -> Any:
        """Return a number, NaN if it is missing, or for a relation an array of them."""
        if token.rstrip() == "?":
            return np.nan
        text = _unquote(token)
        if self.kind == "relational":
            rows = [row for row in text.splitlines() if row.strip()]
            return np.array([read_row(row, self.members) for row in rows], dtype=float)
        if self.kind == "string":
            return self.values.setdefault(text, len(self.values))
        try:
            return float(text) if self.kind == "numeric" else self.values[text]
        except (ValueError, KeyError):
            expected = "a number" if self.kind == "numeric" else "among its declared values"
            raise ValueError(f"{self.name!r} has {text[:40]!r}, which is not {expected}") from None


@dataclass
class Table:
    """The content of a file, with the number of the line of each row."""

    relation: str = ""
    attributes: list[Attribute] = field(default_factory=list)
    rows: list[list[Any]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


def read_arff(path: Path, max_bytes: float, encoding: str | None) -> Table:
    """Parse a file, which may be gzipped."""
    table, in_data = Table(), False
    open_lists = [table.attributes]
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", read_text(path, max_bytes, encoding)), 1):
        if "%" in raw:
            raw = _QUOTED_OR_COMMENT.sub(lambda m: "" if m[0][0] == "%" else m[0], raw)
        if not (line := raw.strip()):
            continue
        try:
            if in_data:
                table.rows.append(read_row(line, table.attributes))
                table.lines.append(number)
            else:
                in_data = _read_header(line, open_lists)
                table.relation = table.relation or line
        except ValueError as error:
            raise ValueError(f"line {number} is malformed: {error}.") from error
    if not table.rows:
        raise ValueError("it has no rows after @data.")
    return table


def read_row(line: str, attributes: list[Attribute]) -> list[Any]:
    """Read a dense or a sparse row."""
    if re.search(r"[,\s]\{[\d. ]+\}$", line[-40:]):
        raise ValueError("it ends in a weight. Remove the weights, and pass fit a sample_weight")
    if not line.startswith("{"):
        tokens = _VALUE.findall(line)  # apart by commas or tabs, or else by spaces
        if "," not in line and len(tokens) < len(attributes):
            tokens = _WORD.findall(line)
        if len(tokens) != len(attributes):
            raise ValueError(f"expected {len(attributes)} values, found {len(tokens)}")
        return [attribute.read(token) for attribute, token in zip(attributes, tokens, strict=True)]
    if not line.endswith("}"):
        raise ValueError("a sparse row must end with '}'")
    row: list[Any] = [0] * len(attributes)
    for index, token, stray in _SPARSE_VALUE.findall(line[1:-1]):
        if stray or int(index) >= len(row):
            found = repr(stray) if stray else f"the index {index}"
            raise ValueError(f"expected an index below {len(row)} and a value, found {found}")
        row[int(index)] = attributes[int(index)].read(token)
    return row


def _read_header(line: str, open_lists: list[list[Attribute]]) -> bool:
    """Add any attribute to the innermost open relation, and tell whether the data begins."""
    keyword = line.split()[0].lower()
    if keyword == "@end" and len(open_lists) > 1:
        open_lists.pop()
    elif match := _DECLARATION.fullmatch(line):
        open_lists[-1].append(attribute := _declared(_unquote(match[1]), match[2]))
        if attribute.kind == "relational":
            open_lists.append(attribute.members)
    elif keyword not in ("@relation", "@data") or len(open_lists) > 1:
        expected = "@end" if len(open_lists) > 1 else "@data"
        raise ValueError(f"expected @attribute or {expected}, found {line[:40]!r}")
    return keyword == "@data"


def _declared(name: str, kind: str) -> Attribute:
    if match := re.fullmatch(r"\{(.*)\}", kind):
        values = dict.fromkeys(map(_unquote, _VALUE.findall(match[1])))
        return Attribute(name, "nominal", {value: index for index, value in enumerate(values)})
    kind = kind.split()[0].lower()
    if kind not in ("numeric", "real", "integer", "string", "relational"):
        raise ValueError(f"the type {kind!r} of {name!r} is not supported")
    return Attribute(name, "numeric" if kind in ("real", "integer") else kind)


def _unquote(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token.rstrip()
    if not re.fullmatch(_QUOTED, token):
        raise ValueError(f"the quote in {token[:40]!r} is not closed")
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
