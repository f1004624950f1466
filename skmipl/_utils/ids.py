"""Which example an id stands for, however a sheet or a folder spells it."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

# Only these come off an id: "s1.rep2" and "s1.b" are other slides than "s1".
_ENDINGS = """
    h5 hdf5 pt pth npy npz pkl mat csv tsv txt json parquet fcs h5ad loom gz bz2 xz zip tar zarr
    svs tif tiff btf tf8 qptiff ome ndpi vms vmu scn mrxs svslide bif czi vsi isyntax i2syntax kfb
    sdpc nd2 lif lsm oir ims dcm dicom nii nrrd mha mhd png jpg jpeg jp2 bmp gif webp heic
    wav ogg flac mp3 m4a aiff opus mp4 avi mov mkv webm edf pdf html xml sdf mol2 pdb fasta fastq
"""
_ENDING = re.compile(rf"\.({'|'.join(_ENDINGS.split())})$")
_FOLDERS = re.compile(r"^/data/upload/\d+/[\da-f]{8}-|^.*[/\\]")  # Label Studio renames its uploads


def match_ids(wanted: Iterable[Any], known: Iterable[Any]) -> np.ndarray:
    """Return the position of each id among the known ones, or -1 if there is none or several.

    The exact spelling wins. Otherwise case, and then the ending and the folders of a file, are
    ignored.
    """
    wanted, known = list(map(id_text, wanted)), list(map(id_text, known))
    exact = _positions([name] for name in known)
    found = np.array([exact.get(name, -1) for name in wanted], dtype=np.intp)
    if len(open_rows := np.flatnonzero(found < 0)):
        forms = list(map(_forms, known))
        loose = _positions(forms) | _positions(names[:1] for names in forms)
        for row in open_rows:
            found[row] = next((loose[name] for name in _forms(wanted[row]) if name in loose), -1)
    return found


def id_text(name: Any) -> str:
    """Make 7, 7.0 and "7" equal, as a spreadsheet may give all three for one id."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def _positions(forms: Iterable[list[str]]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, names in enumerate(forms):
        for name in names:
            positions[name] = position if positions.get(name, position) == position else -1
    return positions


def _forms(name: str) -> list[str]:
    """Return ever looser spellings of an id."""
    forms = [unicodedata.normalize("NFC", name).strip().casefold()]  # macOS stores accents apart
    while (shorter := _ENDING.sub("", forms[-1])) != forms[-1]:
        forms.append(shorter)
    if len(forms) > 1 or re.match(r"\.?/|[a-z]:\\", forms[0]):  # "1234/21" is no path
        parts = re.split(r"[/\\]", forms[0])  # the report keeps only the last folders
        tails = ["/".join(parts[first:]) for first in range(1, len(parts) - 1)]
        forms += tails + [_FOLDERS.sub("", form) for form in forms]
    return forms
