"""Which files of a folder hold its bags, and which belongs to each id."""

import re
from collections import Counter
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from skmipl._tables.roster import Roster
from skmipl._utils.ids import match_ids
from skmipl._utils.messages import name_items, option
from skmipl.bags._array_files import FORMATS
from skmipl.datasets._folder_csv import TEXT_FORMATS

_NO_BAG = re.compile(r"^\.|^~\$|^labels\.[ct]sv$|\.index\.np[yz]$", re.IGNORECASE)
_SCANS = {".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".qptiff", ".dcm"}
_SCANS |= {".tif", ".tiff", ".png", ".jpg"}

Files = dict[str, list[Path]]  # by their stems


def find_table(root: Path, table: Any, name: str) -> Any:
    """Return the path of a table that lies in the folder or elsewhere. A DataFrame passes."""
    if not isinstance(table, str | PathLike):
        return table
    for path in root / Path(table).expanduser(), Path(table).expanduser().absolute():
        if path.is_file():
            return path
    for path in root.iterdir():
        if path.name.casefold() == str(table).casefold():
            return path
    raise FileNotFoundError(
        f"There is no table {str(table)!r} in {root} or the working directory. Pass its path as "
        f"{option(name)}."
    )


def list_files(root: Path, suffix: str | None, tables: list[Any]) -> Files:
    """Return the files of the bags. Ids are only ever looked up here, so none leads elsewhere."""
    aside = {Path(table).expanduser().resolve() for table in tables}

    def files_in(folder: Path, suffixes: Any = [suffix] if suffix else FORMATS) -> Files:
        files: Files = {}
        for path in folder.iterdir() if folder.is_dir() else ():
            is_wanted = path.suffix.lower() in suffixes and path not in aside
            if is_wanted and not _NO_BAG.search(path.name):
                files.setdefault(path.stem, []).append(path)
        return files

    own = files_in(root)  # perhaps only a few strays
    if len(clam := files_in(root / "pt_files") | files_in(root / "h5_files")) > len(own):
        return clam
    inner = [
        path for path in root.iterdir() if path.suffix.lower() not in FORMATS and path.is_dir()
    ]
    for layout in inner, [path for folder in inner for path in folder.glob("features_*")]:
        folders = sorted(p for p in layout if p.match("features_*") and len(files_in(p)) > len(own))
        if len(folders) > 1:
            names = name_items("folder", (str(p.relative_to(root)) for p in folders))
            raise ValueError(f"{root} has features in the {names}. Pass one of them.")
        if folders:
            return files_in(folders[0])
    if own:
        return own
    files = files_in(root, endings := [suffix] if suffix else [*FORMATS, *TEXT_FORMATS])
    if len(files_in(root, _SCANS)) > 2 * len(files):  # the table of a bag may have its picture
        raise ValueError(f"{root} holds slides, and no features. Run skmipl extract on it first.")
    if not files:
        raise FileNotFoundError(
            f"{root} holds no files of bags that end in {' or '.join(endings)}."
        )
    return files


def pair_files(roster: Roster, files: Files) -> dict[str, Path]:
    """Return the file of each bag that is still in. The roster notes why the others have none."""
    ids, stems, paths = roster.ids[roster.kept].tolist(), list(files), {}
    for bag, place in zip(ids, match_ids(ids, stems).tolist(), strict=True):
        alike = files[stems[place]] if place >= 0 else []
        alike = [path for path in alike if path.name == bag] or alike
        if not alike:
            padded = bag.isdigit() and any(bag.zfill(width) in files for width in range(2, 20))
            hint = ", but one with leading zeros, which spreadsheets drop" * padded
            roster.blame([bag], f"the folder has no such file{hint}")
        elif len(alike) > 1:
            kinds = " and ".join(sorted(path.suffix for path in alike))
            roster.blame(
                [bag], f"it has several files, ending in {kinds}. Choose with {option('suffix')}"
            )
        else:
            paths[bag] = alike[0]
    uses, names_in = Counter(paths.values()), cache(_names_in)
    for bag, path in paths.items():
        # TRIDENT holds a lock while it writes, and CLAM writes the .pt once the .h5 is complete.
        folder = path.parent
        twins = names_in(folder.with_name("pt_files"), ".pt") if folder.name == "h5_files" else ()
        if uses[path] > 1:
            roster.blame([bag], f"several ids stand for {path.name}")
        elif path.name in names_in(folder, ".lock") or (twins and path.stem not in twins):
            roster.blame(
                [bag],
                "its extraction is unfinished, as its file has a .lock, or no twin in pt_files. "
                "Extract it again",
            )
    return {bag: path for bag, path in paths.items() if bag not in roster.faults}


def _names_in(folder: Path, suffix: str) -> set[str]:
    return {path.stem for path in folder.glob(f"*{suffix}")}
