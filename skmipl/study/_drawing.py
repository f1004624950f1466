"""Heatmaps and GeoJSON, from the evidence that the pass over the bags has kept."""

import shutil
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import joblib

from skmipl._utils.messages import name_items, option
from skmipl._utils.parallel import run_each
from skmipl._utils.unwrap import unwrap
from skmipl.bags import Bags
from skmipl.slides import SlideEvidence
from skmipl.study._inputs import Faults
from skmipl.study._scoring import Scoring, evidence_in

ENDINGS = {"heatmaps": ".png", "geojson": ".geojson"}
_AT_ONCE = 256  # slides whose evidence is held


def planned_files(model: Any, bags: Bags, kinds: list[str]) -> list[str]:
    """Return the names of the drawings, or refuse if none could be made."""
    asked = option(kinds[0], True)
    if not hasattr(model := unwrap(model)[0], "instance_scores"):
        raise ValueError(f"{asked} needs evidence, which {type(model).__name__} lacks.")
    if bags.paths is None or not any(_is_located(bags[[row]]) for row in range(len(bags))):
        raise ValueError(f"{asked} needs a folder of features with tile coordinates.")
    names = sorted(path.stem for paths in bags.paths for path in paths)
    if repeated := {a for a, b in pairwise(names) if a == b}:
        raise ValueError(f"Several slides have the {name_items('id', repeated)}. Draw them apart.")
    return [f"{kind}/{name}{ENDINGS[kind]}" for kind in kinds for name in names]


def _is_located(bag: Bags) -> bool:
    try:
        return bag.regions is not None
    except ValueError:
        return False


def draw(
    scoring: Scoring, bags: Bags, kinds: list[str], style: dict[str, Any], out: Path, n_jobs: Any
) -> Faults:
    """Draw each slide that an interrupted call has not, and return why some could not be."""
    faults: Faults = {}
    if "heatmaps" in kinds:
        peaks = [slide.peak for _, _, slide in _slides(scoring, bags, faults)]
        style = style | {"limits": SlideEvidence.limits_for(peaks or [1.0])}
    drawn, folders = scoring.kept / joblib.hash((kinds, style)), []
    waiting: list[tuple[int, SlideEvidence, Path]] = []

    def finish() -> None:
        calls = [(slide, folder) for _, slide, folder in waiting]
        for number, why in run_each(_draw, [(kinds, style)] * len(calls), calls, n_jobs, "Drawing"):
            if why is not None:
                faults[waiting[number][0]] = f"it could not be drawn: {why}".rstrip(".")
        waiting.clear()

    for part, row, slide in _slides(scoring, bags, faults):
        folders.append(folder := drawn / part.stem / joblib.hash(slide.name))
        waiting += [(row, slide, folder)] * (not folder.exists())
        if len(waiting) == _AT_ONCE:
            finish()
    finish()
    for folder in filter(Path.exists, folders):
        shutil.copytree(folder, out, dirs_exist_ok=True)
    return faults


def _slides(scoring: Scoring, bags: Bags, faults: Faults) -> Iterator[tuple[Path, int, Any]]:
    for part, rows in scoring.parts.items():
        for position, scores, proba in evidence_in(part, bags[rows]):
            row = int(rows[position])
            try:
                slides = SlideEvidence.of_bag(scoring.stored.model, bags[[row]], scores, proba)
            except ValueError as error:
                faults[row], slides = f"it could not be drawn: {error}".rstrip("."), []
            yield from ((part, row, slide) for slide in slides)


def _draw(wanted: tuple[list[str], dict[str, Any]], slide: Any, folder: Path) -> str | None:
    """Let the folder of a slide appear only once it is whole."""
    (kinds, style), unfinished = wanted, folder.with_suffix(".partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    paths = {kind: unfinished / kind / f"{slide.name}{ENDINGS[kind]}" for kind in kinds}
    try:
        if "geojson" in kinds:
            slide.write_geojson(paths["geojson"], slides=style["slides"])
        if "heatmaps" in kinds:
            slide.write_heatmap(paths["heatmaps"], **style)
    except ValueError as error:
        return str(error)
    if not folder.exists():  # a cluster may run a call twice
        unfinished.rename(folder)
    return None
