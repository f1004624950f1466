"""Tables as Markdown, LaTeX and CSV, in which a name is never read as markup or a formula."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # they would extend the \\ before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first row is its header."""
    cells = [[re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", _line(cell)) for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def latex(rows: Sequence[Sequence[str]]) -> str:
    """Return a tabular whose first row is its header. Greek letters and the like need XeTeX."""

    def escape(cell: str) -> str:
        text = _line(cell).translate(str.maketrans(_LATEX))
        return re.sub(r"([-`'])(?=\1)", r"\1{}", text)  # a pair would become a ligature

    head, *body = (" & ".join(map(escape, row)) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{l{'c' * (len(rows[0]) - 1)}}}"
    return "\n".join([opening, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])


def comma_separated(rows: Sequence[dict[str, Any]]) -> str:
    """Quote all text, and put an apostrophe before text that a spreadsheet would evaluate."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        return f"'{value}" if risky else value

    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([list(rows[0]), *(map(inert, row.values()) for row in rows)])
    return text.getvalue()


def _line(text: str) -> str:
    return " ".join(text.splitlines())
