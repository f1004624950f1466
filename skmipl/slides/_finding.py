"""Find every slide in some folders, once, and account for the files that are none."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skmipl._utils.messages import import_extra, name_items
from skmipl.bags._origin import CLAM, SOURCES, THUMBNAILS
from skmipl.slides._slide import PICTURES, SCANS, TIFFS

UNKNOWN = "of a kind that cannot be read"
_RECORDS = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".txt", ".md", ".pdf", ".json", ".geojson"}
_RECORDS |= {".xml", ".ini", ".log", ".md5", ".db", ".opt"}
_RECORDS |= {".parcel", ".ndpa", ".qpdata", ".qpproj"}
_RECORDS |= {".h5", ".pt", ".npy", ".npz", ".py", ".yaml", ".html", ".safetensors", ".skops"}
_RECORDS |= {".partial", ".lock", ".parquet", ".sha256"}
_COMPANION = re.compile(r"(.*?)(\.\w+)?([ ._-](label|macro|thumb|thumbnail|overview|preview|map))?")


@dataclass
class Found:
    """The slides by their ids, and why each other file is not one."""

    slides: dict[str, Path] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)
    other_ids: dict[str, str] = field(default_factory=dict)  # that a DICOM slide may have had


def slide_id(path: Path) -> str:
    """Return the name of a file without its endings."""
    return re.sub(r"(?i)\.ome$", "", path.stem)


def find_slides(given: Any) -> Found:
    """Search folders to any depth. A file that is named is a slide, unless it is part of one."""
    given = [given] if isinstance(given, str | os.PathLike) else list(given)
    found, seen = Found(), set[Path]()
    named: dict[Path, list[Path]] = defaultdict(list)
    slides: list[tuple[str, Path]] = []
    for item in given:
        if (path := Path(os.path.abspath(Path(item).expanduser()))).is_dir():  # noqa: PTH100
            slides += _search(path, found, seen)
        elif path.exists():
            named[path.parent].append(path)
        else:
            raise FileNotFoundError(f"There is no slide or folder {str(item)!r}.")
    for files in named.values():
        slides += _once(files, found, seen)
    if not slides:
        others = f", only the {name_items('file', found.unused, 3)}" * bool(found.unused)
        raise FileNotFoundError(f"There are no slides in {', '.join(map(str, given))}{others}.")
    counts = Counter(name.casefold() for name, _ in slides)
    if clashing := [str(path) for name, path in slides if counts[name.casefold()] > 1]:
        raise ValueError(
            f"The {name_items('slide', clashing)} would share a file of features. Rename them, or "
            "extract them into separate folders."
        )
    found.slides = dict(slides)
    return found


def _search(folder: Path, found: Found, seen: set[Path]) -> Iterator[tuple[str, Path]]:
    if (real := folder.resolve()) in seen:  # links may lead in a circle
        return
    seen.add(real)
    try:
        entries = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    except PermissionError:
        found.unused[str(folder)] = UNKNOWN
        return
    inner = [path for path in entries if path.is_dir() and path.suffix.lower() != ".zarr"]
    files = sorted(set(entries) - set(inner))
    scans = [path for path in files if path.suffix.lower() in SCANS or _vendor(path)]
    owners = {slide_id(path): path for path in files if path.suffix.lower() in TIFFS}
    owners |= {slide_id(path): path for path in scans}
    parts = {name: path for path in scans for name in _parts_listed_in(path)}
    slides, is_scan = [], set(scans)
    for path in files:
        is_image = path.suffix.lower() in TIFFS | PICTURES
        if owner := parts.get(path.name) or (is_image and _owner(path, owners)):
            found.unused[str(path)] = f"part of {owner.name}"
        elif is_image or path in is_scan:
            slides.append(path)
        else:
            found.unused[str(path)] = "not an image" if path.suffix.lower() in _RECORDS else UNKNOWN
    yield from _once(slides, found, seen)
    has_features = (folder / ".locks").exists() or any(path.suffix == ".h5" for path in files)
    for path in inner:
        owner = owners.get(path.name) or owners.get(path.name.strip("_"))
        if owner and owner.suffix.lower() in (".mrxs", ".vsi"):
            found.unused[str(path)] = f"part of {owner.name}"
        elif path.name not in (SOURCES, THUMBNAILS, CLAM) or not has_features:
            if path.name == "heatmaps" and (folder / "predictions.csv").exists():
                found.unused[str(path)] = "drawn by skmipl"
            else:
                yield from _search(path, found, seen)


def _vendor(path: Path) -> str | None:
    return import_extra("openslide", "slides").OpenSlide.detect_format(path)


def _parts_listed_in(scan: Path) -> list[str]:
    """Return the files that Hamamatsu's index names."""
    if scan.suffix.lower() not in (".vms", ".vmu") or not scan.is_file():
        return []
    return [os.fsdecode(name.strip()) for name in re.findall(rb"=(.+)", scan.read_bytes())]


def _owner(image: Path, scans: dict[str, Path]) -> Path | None:
    """Return the scan of which this is the label or a preview, such as a.svs for a_macro.jpg."""
    if not (parts := _COMPANION.fullmatch(image.stem.replace("\n", " "))):
        return None
    stem, ending, role, _ = parts.groups()
    owner = scans.get(stem + (ending or "")) or scans.get(stem)
    if owner in (None, image) or (
        ending and f"{stem}{ending}" not in (owner.name, slide_id(owner))
    ):
        return None
    return owner if role or image.suffix.lower() in PICTURES else None


def _once(files: list[Path], found: Found, seen: set[Path]) -> Iterator[tuple[str, Path]]:
    """Name the slides among some files of one folder. Each DICOM file opens its whole series."""
    series: dict[Any, list[Path]] = defaultdict(list)
    for path in files:
        if (real := path.resolve()) not in seen:
            seen.add(real)
            series[_series_of(path) or path].append(path)
        elif real != path:
            found.unused[str(path)] = f"a link to {real}"
    for key, members in series.items():
        first = members[0]
        name = slide_id(first)
        if isinstance(key, str):
            folder = first.parent
            alone = all(p in members or _series_of(p) in (None, key) for p in folder.iterdir())
            name = folder.name if alone and len(series) == 1 else name
            found.other_ids |= dict.fromkeys({folder.name, *map(slide_id, members)} - {name}, name)
            found.unused |= {str(path): f"part of {first.name}" for path in members[1:]}
        yield name, first


def _series_of(path: Path) -> str | None:
    if _vendor(path) == "dicom":
        openslide = import_extra("openslide", "slides")
        with suppress(openslide.OpenSlideError), openslide.OpenSlide(path) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID")
    return None
