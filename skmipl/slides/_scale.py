"""Decide the scale of a slide, from its file and from what the user says."""

from dataclasses import dataclass

import numpy as np

from skmipl.slides._readers import Reader

MPP_AT_1X = 10  # so that a magnification of 20 is 0.5 micrometres per pixel
_FINEST, _COARSEST = 0.052, 20  # a camera behind an objective of 100, and behind none
_PRINTERS = 25_400 / np.array([1200, 1440, 2400, 2540, 2880, 4800, 9600])  # dots an inch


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
        return Scale(*[MPP_AT_1X / reader.magnification] * 2, "magnification")  # type: ignore[call-arg]
    return None
