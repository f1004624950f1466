"""Decide the scale of a slide, from its file and from what the user says."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmipl._labels.text import is_placeholder
from skmipl._utils.files import naming
from skmipl._utils.ids import match_ids
from skmipl._utils.messages import name_items, option, warn
from skmipl.exceptions import DataWarning
from skmipl.slides._readers import Reader

MPP_AT_1X = 10  # so that a magnification of 20 is 0.5 micrometres per pixel
_FINEST, _COARSEST = 0.052, 20  # a camera behind an objective of 100, and behind none
_PRINTERS = 25_400 / np.array([1200, 1440, 2400, 2540, 2880, 4800, 9600])  # dots an inch
_IDS = "slide_id", "slide", "wsi", "id", "filename", "file"
_SCALES = "mpp", "slide_mpp", "magnification"


@dataclass(frozen=True)
class Scale:
    """Micrometres per pixel of the finest level, and who says so."""

    across: float
    down: float
    source: str  # "file", "magnification", "table" or "given"


def recorded_scale(reader: Reader) -> Scale | None:
    """Return the scale that a file records, if it is believable, or else its magnification's."""
    across, down = reader.mpp
    is_printed = np.isclose(across, _PRINTERS, rtol=1e-3).any()
    if _FINEST < across < _COARSEST and not is_printed:
        is_oblong = 0.2 < down / across < 5 and abs(down / across - 1) > 0.01
        return Scale(across, down if is_oblong else across, "file")
    if 1 <= reader.magnification <= 100:
        return Scale(mpp := MPP_AT_1X / reader.magnification, mpp, "magnification")
    return None


def choose_scale(
    reader: Reader, listed: float | None, fallback: float | None
) -> tuple[Scale | None, list[str]]:
    """Return the scale that a table lists, or the file's, or the fallback, and what to remark."""
    own = recorded_scale(reader)
    if listed:
        return Scale(listed, listed * (own.down / own.across if own else 1), "table"), []
    if own and fallback and abs(own.across / fallback - 1) > 0.02:
        what = f"a magnification of {reader.magnification:g}, " * (own.source == "magnification")
        return own, [
            f"it records {what}{own.across:g} µm per pixel, which was used in place of "
            f"{option('slide_mpp', fallback)}. To overrule a file, list it in {option('scales')}"
        ]
    return own or (Scale(fallback, fallback, "given") if fallback else None), []


def lacking_scale(reader: Reader) -> ValueError:
    """Say what is recorded, and how to supply the scale."""
    doubted = f" that can be believed, but {reader.mpp[0]:g} µm per pixel" * bool(reader.mpp[0])
    return ValueError(
        f"it records no scale{doubted}. Give its micrometres per pixel as {option('slide_mpp')}, "
        f"or in a table as {option('scales')}"
    )


def read_scales(source: Any, ids: list[str]) -> dict[str, float]:
    """Return the micrometres per pixel of the slides that a table, a dict or a Series lists."""
    import pandas as pd

    from skmipl._tables.sheet import Sheet

    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["id", "mpp"])
    with naming(source, "the scales"):
        sheet = Sheet(source, [*_IDS, *_SCALES], ())
        key: Any = sheet.find("auto", _IDS)
        columns: Any = {name: sheet.find(name) for name in _SCALES if sheet.has(name)}
        if key is None or not columns:
            raise ValueError(
                f"it needs the column slide_id, and mpp or magnification. {sheet.describe()}"
            )
        frame = sheet.read([key, *columns.values()])
        names, listed = frame[key].tolist(), np.full(len(frame), np.nan)
        for name, column in columns.items():
            cells = frame[column].astype(str).str.replace(",", ".")
            cells = cells.str.strip("xX\N{MULTIPLICATION SIGN} ")
            is_blank = (cells == "") | cells.map(is_placeholder).astype(bool)
            values = pd.to_numeric(cells, errors="coerce").astype(float)
            values = MPP_AT_1X / values if name == "magnification" else values
            if (faulty := ~is_blank & ~values.between(0.01, _COARSEST, "left")).any():
                raise ValueError(
                    f"its {name} is no slide's in {name_items('row', frame.index[faulty])}. "
                    "Expected an mpp such as 0.25, a magnification such as 40, or nothing"
                )
            listed = np.where(np.isnan(listed), values, listed)
        scales: dict[str, float] = {}
        rows = match_ids(names, ids)
        for row, value in zip(rows, listed.tolist(), strict=True):
            if row >= 0 and value > 0 and scales.setdefault(ids[row], value) != value:
                raise ValueError(f"it gives two scales for {ids[row]!r}")
    # A table of the whole cohort may serve a part of it, but a misspelt id would overrule nothing.
    unknown = [name for name, row in zip(names, rows, strict=True) if row < 0]
    if unknown and len(set(rows) - {-1}) < len(ids):
        warn(f"The scales name no slide by the {name_items('id', unknown)}.", DataWarning)
    return scales
