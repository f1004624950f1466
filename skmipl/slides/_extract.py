"""From a folder of slides to a folder of features."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import Bunch
from tqdm.auto import tqdm

from skmipl._utils import rules as rule
from skmipl._utils.messages import import_extra, warn
from skmipl._utils.parallel import run_each
from skmipl.bag_generators import Patches
from skmipl.bags._origin import describe_origin, read_record
from skmipl.slides._finding import find_slides
from skmipl.slides._one_slide import Recipe, extract_slide

_COARSEST_USUAL = 4  # micrometres per pixel
_SHARED = "encoder", "batch_size", "device", "trust_remote_code", "n_jobs", "verbose"
_RULES = {name: rule.rules_of(Patches)[name] for name in _SHARED} | {
    "mpp": rule.POSITIVE | rule.NONE,
    "slide_mpp": rule.POSITIVE | rule.NONE,
    "tile_size": rule.Rule(
        "an integer from 8 to 4096", lambda v: rule.POSITIVE_INT.allows(v) and 8 <= v <= 4096
    ),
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
    min_tissue: float = 0.1,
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
        Slides that OpenSlide reads, or ordinary images, or folders that hold them.
    out : path
        The folder to write to. :func:`~skmipl.datasets.load_bag_folder` opens it.
    encoder : str, path or torch.nn.Module
        Such as "facebook/dinov2-small", or any other that :class:`~skmipl.bag_generators.Patches`
        takes.
    mpp : float or None, default=0.5
        The micrometres per pixel of a tile, where 0.5 is a magnification of 20. None takes the
        pixels as they are, and needs no scale.
    tile_size : int, default=224
        The side of a tile, in those pixels.
    slide_mpp : float, default=None
        The micrometres per pixel of the slides that do not record their own.
    min_tissue : float, default=0.1
        The least share of a tile that must be tissue. 0 keeps the glass too.
    batch_size : int, default=32
        The number of tiles that the encoder sees at once.
    device : str or torch.device, default="auto"
        Where the encoder runs. "auto" takes a CUDA GPU if there is one.
    trust_remote_code : bool, default=False
        Whether a transformers model may run the Python code that comes with it.
    max_pixels : int, default=50_000_000_000
        A slide that declares more is refused. So is an ordinary image of over 50 million.
    overwrite : bool, default=False
        Whether to extract finished slides again.
    n_jobs : int, default=None
        The number of slides to work on at once, through joblib. A Dask cluster must see the same
        files under the same paths.
    verbose : int, default=1
        1 shows progress bars.

    Returns
    -------
    Bunch
        The ids that were ``written``, those ``skipped`` as finished, and ``failed``, which has the
        reason for each other id. A warning names those too.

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
    rule.check_arguments("extract_features", _RULES, locals())
    if encoder is None:
        raise ValueError("extract_features needs an encoder, such as 'facebook/dinov2-small'.")
    import_extra("openslide", "slides")
    sources, out = find_slides(slides).slides, Path(out).expanduser().resolve()
    if mpp is not None and mpp > _COARSEST_USUAL:
        warn(f"Tiles at {mpp:g} µm per pixel are very coarse. A magnification of 20 is about 0.5.")
    is_shown = bool(verbose) and effective_n_jobs(n_jobs) == 1
    settings = batch_size, device, trust_remote_code, max_pixels, is_shown
    recipe = Recipe(encoder, mpp, tile_size, slide_mpp, min_tissue, *settings)
    record = _record_of(recipe)
    finished = _finished(out, record, sources, recipe, overwrite)
    result = Bunch(written=[], skipped=[name for name in sources if name in finished], failed={})
    names = [name for name in sources if name not in finished]
    calls = [(sources[name], out / f"{name}.h5", record) for name in names]
    outcomes = run_each(extract_slide, [recipe] * len(calls), calls, n_jobs)
    progress = {"initial": len(result.skipped), "total": len(sources), "disable": not verbose}
    for number, problem in tqdm(outcomes, "Slides", unit="slide", **progress):
        if problem is None:
            result.written.append(names[number])
        else:
            result.failed[names[number]] = (
                problem if isinstance(problem, str) else "it crashed its worker"
            )
    result.written.sort()
    if mpp is None:
        _warn_of_mixed_scales([out / f"{name}.h5" for name in [*finished, *result.written]])
    if result.failed:
        lines = (f"\n- {sources[name].name}: {why}." for name, why in sorted(result.failed.items()))
        warn(f"{len(result.failed)} of the {len(sources)} slides gave no features:{''.join(lines)}")
    return result


def _record_of(recipe: Recipe) -> dict[str, Any]:
    """Name the encoder, and try it, so that a wrong one fails before any slide is read."""
    encoder, given = replace(recipe, device="cpu").open_encoder(), recipe.encoder
    blank: Any = np.ones((1, recipe.tile_size, recipe.tile_size, 3), np.float32), [0]
    next(encoder.encode(iter([blank]), encoder.model.side or recipe.tile_size, 1))
    weights = [value.numpy() for value in encoder.model.state_dict().values()]
    if isinstance(given, str | os.PathLike):
        name = Path(given).resolve().name if Path(given).is_dir() else str(given)
    else:
        name, weights = type(given).__name__, weights or [repr(given)]
    scale = {"mpp": float(recipe.mpp or 0), "tile_size": recipe.tile_size}
    return {"encoder": name, "encoder_weights": _digest(weights), **scale}


def _digest(weights: list[Any]) -> str:
    """Hash arrays or text. Feature files record the result, so it must never change."""
    digest = hashlib.sha256(b"list\0")
    for part in weights:
        is_text = isinstance(part, str)
        digest.update(
            f"{part!r}\0".encode() if is_text else f"{part.dtype} {part.shape}\0".encode()
        )
        digest.update(b"" if is_text else part.tobytes())
    digest.update(b"end\0")
    return digest.hexdigest()[:12]


def _finished(
    out: Path, record: dict[str, Any], sources: dict[str, Path], recipe: Recipe, overwrite: bool
) -> set[str]:
    """Return the ids that need no work. Refuse to mix features, or to replace others' files."""
    finished = set()
    for path in sorted(out.glob("*.h5")):
        if path.name.startswith(".") or (overwrite and path.stem in sources):
            continue
        try:
            stored = read_record(path)
        except ValueError:
            stored = {}
        if (origin := describe_origin(stored)) != describe_origin(record):
            raise ValueError(
                f"{path} has features from {origin or 'an unknown source'}, but this would add "
                f"some from {describe_origin(record)}. Write to another folder"
                f"{', or pass overwrite=True' * (path.stem in sources)}."
            )
        if path.stem in sources and (change := _change(stored, sources[path.stem], recipe)):
            raise ValueError(
                f"{path} was made {change}. Write to another folder, or pass overwrite=True."
            )
        finished.add(path.stem)
    return finished


def _change(stored: dict[str, Any], source: Path, recipe: Recipe) -> str | None:
    """Say why this call would give other features for a slide."""
    if stored["slide_bytes"] != source.stat().st_size:
        return f"from another scan than {source}"
    if stored["min_tissue"] != recipe.min_tissue:
        return f"with a least share of tissue of {stored['min_tissue']:g}"
    if stored["scale_was_given"] and recipe.slide_mpp not in (None, stored["slide_mpp"]):
        return f"for a slide of {stored['slide_mpp']:g} µm per pixel"
    return None


def _warn_of_mixed_scales(paths: list[Path]) -> None:
    scales = [scale for path in paths if (scale := read_record(path)["slide_mpp"])]
    if scales and max(scales) > 1.2 * min(scales):
        warn(
            f"The slides were scanned at {min(scales):g} to {max(scales):g} µm per pixel, so their "
            "tiles differ in scale. To make them alike, extract again with mpp=."
        )
