"""Labels and ids as text: what is the same, what is missing, and what is a list."""

import ast
import json
import re
import unicodedata
from collections.abc import Container, Iterable

# Joiners are kept: they distinguish words in Persian and in Indic scripts.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_DASHES = re.compile("[\u2010-\u2015\u2212]")
_NUMERAL = re.compile(r"(-?)0*(\d+)(\.0*)?")
_HYPHEN = re.compile(r"[-_](?<=\w.)(?=\w)")  # "CD4-" is not "CD4", nor "dose -1" "dose 1"
_SLIGHT = re.compile(r" (?<=[^\W\d].)(?=\d)|(?<=\w) ?[.,:;!]+$")
_PLACEHOLDER = re.compile(
    r"""'?-* | \?+ | \.+ | n/?a | n\.a\.? | nan | <na> | null  # GDC writes '--
    | \#(n/a|value!|div/0!|ref!|name\?|num!|null!|spill!|calc!|error!) | \#{3,} | err:\d+
    | \[(not\ \w+|unknown|discrepancy|pending)\]  # TCGA
    """,
    re.VERBOSE,
)

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?|True|False|None|nan|null"""
_ITEMS = rf"\s*(?:(?:{_ITEM})(?:\s*,\s*|\s+|(?=[\])}}])))*+"
_LIST = re.compile(rf"\[{_ITEMS}\]|\{{{_ITEMS}\}}|\((?=.*,){_ITEMS}\)")
_BRACES = re.compile(r"\{([^{}:'\"]*)\}")  # as databases print an array
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_ITEM})\)")
_CONSTRUCTOR = re.compile(r"(?:array|tensor|list|frozenset)\((.*[\]}])(?:,\s*dtype=[^()]*)?\)")


def clean_text(text: str) -> str:
    """Return one spelling for texts that differ only in spacing or in Unicode's encoding."""
    text = text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def is_placeholder(text: str) -> bool:
    """Tell whether text stands for a missing value, as a blank, NA, -- and #VALUE! do."""
    text = _DASHES.sub("-", clean_text(text))
    return text != "Na" and _PLACEHOLDER.fullmatch(text.casefold()) is not None  # Na is sodium


def is_negative_code(label: object) -> bool:
    """Tell whether a label is, or spells, a negative whole number such as -1 or -99."""
    return re.fullmatch(r"-[1-9]\d*(\.0)?", str(label)) is not None


def find_placeholders(texts: Iterable[str]) -> set[str]:
    """Return the placeholders among the values of one column. Beside "+", "-" is a grade."""
    texts = set(texts)
    grades = {"-", "--", "\u2212"} if texts & {"+", "++", "+++", "1+", "2+", "3+"} else set()
    return set(filter(is_placeholder, texts - grades))


def split_cell(text: str, separator: str | None) -> list[str]:
    """Return the distinct, cleaned labels of a cell such as ``a; b`` or ``['a', 'b']``."""
    parts = map(clean_text, split_as_spelt(text, separator))
    return [label for label in dict.fromkeys(parts) if label]


def split_as_spelt(text: str, separator: str | None, classes: Container[str] = ()) -> list[str]:
    """Split a cell, and only strip its labels. Brackets stay if ``classes`` are spelt so."""
    parts = [part.strip() for part in (text.split(separator) if separator else [text])]
    items = None if all(part in classes for part in parts) else read_printed_list(text)
    return [part for part in (parts if items is None else items) if part]


def read_printed_list(text: str) -> list[str] | None:
    """Return the items of a collection as Python, NumPy, JSON or SQL print it, or else None."""
    text = _NUMPY_SCALAR.sub(r"\1", clean_text(text))
    if wrapped := _CONSTRUCTOR.fullmatch(text):
        text = wrapped[1]
    if text in ("set()", "frozenset()", "()"):
        return []
    if _LIST.fullmatch(text):
        return list(map(_read_item, re.findall(_ITEM, text)))
    if bare := _BRACES.fullmatch(text):
        return [item.strip() for item in re.split("[,;]", bare[1])]
    return _read_choices(text) if text.startswith('{"choices"') else None


def _read_choices(text: str) -> list[str] | None:
    """Read a cell of Label Studio."""
    try:
        return list(map(str, json.loads(text)["choices"]))
    except (ValueError, TypeError):
        return None


def _read_item(item: str) -> str:
    if item[0] not in "'\"":
        return "nan" if item == "None" else re.sub(r"\.0*$", "", item)
    try:
        return ast.literal_eval(item.replace(r"\/", "/"))  # JSON may escape a slash
    except SyntaxError:
        return item[1:-1]


def find_look_alikes(texts: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two texts that have one outline."""
    seen: dict[str, str] = {}
    for text in texts:
        if (other := seen.setdefault(outline(text), text)) != text:
            return other, text
    return None


def outline(text: str) -> str:
    """Return text without its case, spacing, letter width, last full stop or leading zeros."""
    if not text.isascii():
        text = _DASHES.sub("-", unicodedata.normalize("NFKC", clean_text(text)))
    folded = " ".join(text.casefold().split())
    if whole := _NUMERAL.fullmatch(folded):
        return whole[1] + whole[2]
    return _SLIGHT.sub("", _HYPHEN.sub(" ", folded))


def respell_alike(texts: Iterable[str]) -> list[str]:
    """Give the names of patients, sites or annotators that look alike their first spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(outline(text), clean_text(text)) for text in texts]
