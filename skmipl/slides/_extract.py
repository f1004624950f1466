"""From a folder of slides to a folder of features."""

import os
import pickle
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.utils import Bunch

from skmipl._migrations._feature_files import record_of_format_1
from skmipl._utils import rules as rule
from skmipl._utils.messages import import_extra, name_items, option, warn
from skmipl._utils.parallel import run_each, showing_progress
from skmipl.bag_generators import Patches
from skmipl.bag_generators._cards import full_name
from skmipl.bags._origin import read_record
from skmipl.exceptions import DataWarning, SetupWarning
from skmipl.slides._drawn import find_regions
from skmipl.slides._feature_files import claim_folder
from skmipl.slides._finding import UNKNOWN, Found, find_slides
from skmipl.slides._one_slide import Outcome, extract_slide, what_would_change
from skmipl.slides._recipe import Job, Recipe, release_encoder
from skmipl.slides._scale import read_scales

_COARSEST_USUAL = 4  # micrometres per pixel
_MOST_LINES = 20  # of remarks in a warning
_SHARED = "encoder", "recipe", "normalization", "mixed_precision", "trust_remote_code"
_RULES = {
    name: rule.rules_of(Patches)[name]
    for name in (*_SHARED, "batch_size", "device", "n_jobs", "verbose")
} | {
    "mpp": rule.POSITIVE | rule.NONE,
    "slide_mpp": rule.POSITIVE | rule.NONE,
    "tile_size": rule.Rule(
        "an integer from 8 to 4096", lambda v: rule.POSITIVE_INT.allows(v) and 8 <= v <= 4096
    ),
    "regions": rule.instance_of(str | os.PathLike, "a path") | rule.NONE,
    "min_tissue": rule.PROBABILITY,
    "max_pixels": rule.POSITIVE,
    "overwrite": rule.BOOLEAN,
}


def extract_features(
    slides: Any,
    out: str | os.PathLike[str],
    encoder: Any,
    *,
    mpp: float | None = 0.5,
    tile_size: int = 224,
    slide_mpp: float | None = None,
    scales: Any = None,
    regions: str | os.PathLike[str] | None = None,
    min_tissue: float = 0.1,
    recipe: str = "own",
    normalization: Any = None,
    mixed_precision: bool | str = "auto",
    batch_size: int = 32,
    device: Any = "auto",
    trust_remote_code: bool = False,
    max_pixels: float = 50_000_000_000,
    overwrite: bool = False,
    n_jobs: int | None = None,
    verbose: int = 1,
) -> Bunch:
    """Cut the tissue of slides into tiles, and describe each tile by a pretrained network.

    Each slide gives ``<id>.h5``, with ``features`` of shape ``(n_tiles, n_features)`` and their
    ``coords`` as TRIDENT writes them, and ``thumbnails/<id>.jpg``, which shows the tiles that were
    kept. A file appears only once it is whole, and the same call again skips the finished slides.
    A faulty slide does not stop the others. This needs the ``slides`` extra.

    Parameters
    ----------
    slides : path or sequence of paths
        Scans, TIFF files or ordinary images, or folders that hold them at any depth.
    out : path
        The folder to write to. :func:`~skmipl.datasets.load_bag_folder` opens it.
    encoder : str, path or torch.nn.Module
        Such as "facebook/dinov2-small" or "virchow2", or any other that
        :class:`~skmipl.bag_generators.Patches` takes.
    mpp : float or None, default=0.5
        The micrometres per pixel of a tile, where 0.5 is a magnification of 20. None takes the
        pixels as they are, and needs no scale.
    tile_size : int, default=224
        The side of a tile, in those pixels.
    slide_mpp : float, default=None
        The micrometres per pixel of the slides that record neither a believable scale nor a
        magnification.
    scales : path, DataFrame or dict, default=None
        The scales of single slides, which overrule their files: a table with the columns
        ``slide_id`` and ``mpp`` or ``magnification``, or a dict from ids to micrometres per pixel.
    regions : path, default=None
        A folder of ``<id>.geojson``, exported from QuPath. A slide that has such a file is tiled
        within its annotations, in place of the tissue that would be found.
    min_tissue : float, default=0.1
        The least share of a tile that must be tissue. 0 keeps the glass too.
    recipe : {"own", "stated", "generic"}, default="own"
        Whether to follow the card of a known encoder, as in ``Patches``.
    normalization : "imagenet" or array-like of shape (2, 3), default=None
        The means and spreads of the colours, for an encoder that does not state them.
    mixed_precision : bool or "auto", default="auto"
        Whether the encoder computes in half precision. "auto" does so where the device has it and
        a trial tile keeps its features. Features of both precisions may be mixed.
    batch_size : int, default=32
        The most tiles that the encoder sees at once. It shrinks if the device is full.
    device : str or torch.device, default="auto"
        Where the encoder runs. "auto" takes a CUDA GPU if there is one, and another for each job
        while they last.
    trust_remote_code : bool, default=False
        Whether a transformers model may run the Python code that comes with it.
    max_pixels : int, default=50_000_000_000
        A slide that declares more is refused. So is a PNG or JPEG file of over 50 million.
    overwrite : bool, default=False
        Whether to extract finished slides again.
    n_jobs : int, default=None
        The number of slides to work on at once, through joblib. A Dask cluster must see the same
        files under the same paths. Tiles are read by the cores in any case.
    verbose : int, default=1
        1 shows progress bars.

    Returns
    -------
    Bunch
        The ids that were ``written``, those ``skipped`` as finished, and ``failed``, which has the
        reason for each other id. ``remarks`` lists for some ids what to know of them, such as
        damaged tiles. Warnings name both. ``unused`` tells why each other file is no slide.

    Examples
    --------
    >>> import tempfile
    >>> from PIL import Image
    >>> from torch import nn
    >>> from skmipl.datasets import load_bag_folder
    >>> from skmipl.slides import extract_features
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.new("RGB", (448, 672), "orchid").save(f"{folder}/a.png")
    ...     mean_colour, out = nn.AdaptiveAvgPool2d(1), f"{folder}/features"
    ...     result = extract_features(folder, out, mean_colour, slide_mpp=0.5, verbose=0)
    ...     result.written, load_bag_folder(out, None).data[0].shape
    (['a'], (6, 3))
    """
    rule.check_arguments("extract_features", _RULES, arguments := dict(locals()))
    if encoder is None:
        raise ValueError("extract_features needs an encoder, such as 'facebook/dinov2-small'.")
    import_extra("openslide", "slides")
    if mpp is not None and mpp > _COARSEST_USUAL:
        warn(
            f"Tiles at {mpp:g} µm per pixel are very coarse. A magnification of 20 is about 0.5.",
            SetupWarning,
        )
    found, arguments["out"] = find_slides(slides), Path(out).expanduser().resolve()
    _refuse_second_names(found, arguments["out"])
    listed = {} if scales is None else read_scales(scales, list(found.slides))
    drawn = {} if regions is None else find_regions(regions, list(found.slides))
    jobs = [Job(n, scan, listed.get(n), drawn.get(n)) for n, scan in found.slides.items()]
    plan = Recipe(**{f.name: arguments[f.name] for f in fields(Recipe) if f.name in arguments})
    try:
        with showing_progress(bool(verbose)):
            outcomes = _run(_with_record(plan), jobs, n_jobs)
    finally:
        release_encoder()
    for name, outcome in outcomes.items():
        if drawn and name not in drawn and outcome.state == "written":
            outcome.remarks.append("it has no file of regions, so all of its tissue was taken")
    result = _summary(outcomes, found)
    if mpp is None:
        _warn_of_mixed_scales([plan.out / f"{name}.h5" for name in result.skipped + result.written])
    return result


def _refuse_second_names(found: Found, out: Path) -> None:
    for other, name in found.other_ids.items():
        if other not in found.slides and (path := out / f"{other}.h5").exists():
            raise ValueError(
                f"{path} is named after a part of the DICOM slide {name!r}, which would then be "
                "there twice. Delete that file, or write to another folder."
            )


def _with_record(recipe: Recipe) -> Recipe:
    """Name the encoder, and try it, so that a wrong one fails before any slide is read."""
    from skmipl.bag_generators._pretrained import PatchEncoder  # these import torch
    from skmipl.nn._devices import CPU, resolve_device

    if recipe.device != "auto":
        resolve_device(recipe.device)
    given, model = recipe.encoder, recipe.model()
    is_named = isinstance(given, str | os.PathLike)
    is_folder = is_named and Path(given).is_dir()
    name = full_name(str(given)) if is_named else type(given).__name__
    record = {
        "encoder": Path(given).resolve().name if is_folder else name,
        "encoder_identity": model.identity,
        **record_of_format_1(model, given, is_named and not is_folder),
        "mpp": float(recipe.mpp or 0),
        "tile_size": recipe.tile_size,
    }
    PatchEncoder(model, CPU, False).probe(model.side or recipe.tile_size)
    # Workers may have another working directory.
    return replace(recipe, record=record, encoder=Path(given).absolute() if is_folder else given)


def _run(recipe: Recipe, jobs: list[Job], n_jobs: int | None) -> dict[str, Outcome]:
    recipe = replace(recipe, joins_format_1=claim_folder(recipe, {job.name for job in jobs}))
    outcomes = {}
    for job in jobs:
        if not recipe.overwrite and (recipe.out / f"{job.name}.h5").exists():
            if change := what_would_change(recipe, job):
                raise ValueError(f"{change}.")
            outcomes[job.name] = Outcome("skipped")
    jobs = [job for job in jobs if job.name not in outcomes]
    if joblib.effective_n_jobs(n_jobs) > 1:
        # joblib hands an array to its workers once, and a module with every slide.
        packed = pickle.dumps(joblib.wrap_non_picklable_objects(recipe.encoder, keep_wrapper=False))
        recipe = replace(recipe, encoder=np.frombuffer(packed, np.uint8))
    for waits in False, True:  # slides that another run is working on come last
        calls = [(job, waits) for job in jobs]
        ended = run_each(extract_slide, [recipe] * len(calls), calls, n_jobs, "Slides")
        for number, outcome in ended if calls else ():
            crashed = Outcome("failed", ["it crashed its worker"])
            outcomes[jobs[number].name] = outcome if isinstance(outcome, Outcome) else crashed
        jobs = [job for job in jobs if outcomes[job.name].state == "busy"]
    return dict(sorted(outcomes.items()))


def _summary(outcomes: dict[str, Outcome], found: Found) -> Bunch:
    """Return the result, and warn of all that is missing from it."""
    written, skipped, failed = (
        [name for name, outcome in outcomes.items() if outcome.state == state]
        for state in ("written", "skipped", "failed")
    )
    remarks = {name: outcomes[name].remarks for name in written if outcomes[name].remarks}
    if unknown := [path for path, why in found.unused.items() if why == UNKNOWN]:
        warn(
            f"{len(unknown)} of the files were not used, being {UNKNOWN}: the "
            f"{name_items('file', unknown)}. Save any that is a slide as OME-TIFF.",
            DataWarning,
        )
    for names, what in (list(remarks), "need a look"), (failed, "gave no features"):
        lines = [f"\n- {found.slides[n].name}: {'; '.join(outcomes[n].remarks)}." for n in names]
        if len(lines) > _MOST_LINES and names is not failed:
            lines[_MOST_LINES:] = [f"\n- and {len(lines) - _MOST_LINES} more."]
        if lines:
            warn(f"{len(names)} of the {len(outcomes)} slides {what}:{''.join(lines)}", DataWarning)
    reasons = {name: outcomes[name].remarks[0] for name in failed}
    return Bunch(
        written=written, skipped=skipped, failed=reasons, remarks=remarks, unused=found.unused
    )


def _warn_of_mixed_scales(paths: list[Path]) -> None:
    scales = [scale for path in paths if (scale := read_record(path)["slide_mpp"])]
    if scales and max(scales) > 1.2 * min(scales):
        warn(
            f"The slides were scanned at {min(scales):g} to {max(scales):g} µm per pixel, so their "
            f"tiles differ in scale. To make them alike, extract again with {option('mpp')}.",
            DataWarning,
        )
