"""From one slide to its file of features."""

import errno
import hashlib
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO, Any

import joblib
import numpy as np
from filelock import FileLock, Timeout
from PIL import Image, ImageDraw
from sklearn.utils import gen_batches

from skmipl._migrations._feature_files import is_read_anew, why_outdated
from skmipl._utils.messages import option
from skmipl._utils.parallel import progress
from skmipl._utils.writing import write_whole
from skmipl.bags._origin import THUMBNAILS, read_source, source_files
from skmipl.slides._drawn import drawn_masks
from skmipl.slides._feature_files import stored_record, write_features, write_for_clam
from skmipl.slides._pictures import as_jpeg
from skmipl.slides._recipe import LOCKS, Job, Recipe
from skmipl.slides._scale import MPP_AT_1X, Scale, choose_scale, lacking_scale
from skmipl.slides._slide import Slide, on_white, scan_digest
from skmipl.slides._tissue import is_dark, tile_corners, tissue_mask

_MOST_TILES = 5_000_000  # of the grid, glass included
_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_MOST_AHEAD = 2**28  # bytes of tiles that wait for the encoder
_MOST_THREADS = 12  # beyond which they only wait for each other


@dataclass
class Outcome:
    """What became of a slide."""

    state: str  # "written", "skipped", "failed", or "busy" with another run
    remarks: list[str] = field(default_factory=list)


def extract_slide(recipe: Recipe, job: Job, waits: bool) -> Outcome:
    """Write a slide's features, unless another run has done so."""
    target = recipe.out / f"{job.name}.h5"
    try:
        lock = hashlib.sha256(os.fsencode(job.name.casefold())).hexdigest()[:16]
        with FileLock(recipe.out / LOCKS / lock, timeout=-1 if waits else 0):
            if target.exists() and not recipe.overwrite:
                change = what_would_change(recipe, job)
                return Outcome("failed", [change]) if change else Outcome("skipped")
            n_batches = _MOST_AHEAD // (3 * recipe.batch_size * recipe.tile_size**2)
            n_threads = max(1, min(joblib.cpu_count(), _MOST_THREADS, n_batches))
            with Slide(job.scan, recipe.max_pixels) as slide, ThreadPoolExecutor(n_threads) as pool:
                return Outcome("written", _extract(slide, recipe, job, (pool, n_threads)))
    except Timeout:
        return Outcome("busy")
    except (ValueError, OSError) as error:
        if (code := getattr(error, "errno", None)) in _FULL:  # the other slides would fail too
            raise OSError(
                code,
                f"Cannot write {target}: {os.strerror(code or 0)}. The finished slides are whole, "
                "and the same call goes on from there once there is room.",
            ) from error
        return Outcome("failed", [str(error).rstrip(".")])


def what_would_change(recipe: Recipe, job: Job) -> str | None:
    """Say why this run would give a finished slide other features."""
    stored = stored_record(path := recipe.out / f"{job.name}.h5")
    source, mpp = stored.get("scale_source"), stored.get("slide_mpp", 0)
    given = job.listed_mpp or (recipe.slide_mpp if source == "given" else None)
    if "slide_digest" not in stored:
        try:
            with Slide(job.scan) as slide:
                scale = choose_scale(slide.reader, job.listed_mpp, recipe.slide_mpp)[0]
                change = why_outdated(path, stored, read_source(path)[1], job.scan, slide, scale)
        except ValueError as error:
            change = f"from a scan that is now refused: {error}"
    else:
        is_another = stored["slide_digest"] != scan_digest(job.scan)
        change = f"from another scan than {job.scan}" * is_another
    if not change and given and not np.isclose(given, mpp, rtol=0.005):
        change = f"for a slide of {mpp:g} µm per pixel"
    if not change and stored["min_tissue"] != recipe.min_tissue:
        change = f"with a least share of tissue of {stored['min_tissue']:g}"
    if not change and job.regions and stored.get("regions_digest") != scan_digest(job.regions):
        change = f"without the regions that are now in {job.regions.name}"
    remedy = f"Write to another folder, or pass {option('overwrite', True)}"
    return f"{path} was made {change}. {remedy}" if change else None


def _extract(slide: Slide, recipe: Recipe, job: Job, threads: Any) -> list[str]:
    """Write the files, and return what the user should know."""
    reader, target = slide.reader, recipe.out / f"{job.name}.h5"
    scale, remarks = choose_scale(reader, job.listed_mpp, recipe.slide_mpp)
    sides = _tile_sides(slide, scale, recipe)
    record = recipe.record | _record(job, recipe, scale)
    if is_read_anew(slide, scale, recipe.slide_mpp):
        record.pop("encoder_weights", None)
        if recipe.joins_format_1:
            raise ValueError(
                "the release that wrote the other files of its folder would have misread it, so "
                "their features cannot be mixed. Extract all slides again, into another folder"
            )
    if reader.n_other_images:
        remarks.append(f"only the largest of its {reader.n_other_images + 1} images was read")

    corners, picture = _choose_tiles(slide, sides, recipe, job, threads[0], remarks)
    outlined = _outlined(picture, corners - slide.bounds[:2], sides, slide.bounds[2])
    if not len(corners):
        write_whole(recipe.out / THUMBNAILS / f"{job.name}.jpg", as_jpeg(outlined))
        raise ValueError("no tissue was found on it")
    with TemporaryFile(dir=recipe.out) as features:
        is_whole, precision = _encode(slide, corners, sides, recipe, job, threads, features)
        if n_lost := int((~is_whole).sum()):
            x, y = corners[~is_whole][0]
            remarks.append(
                f"{n_lost:,} of its {len(corners):,} tiles are damaged and were left out, the "
                f"first at x={x}, y={y}"
            )
        record |= {"precision": precision, "damaged_tiles": n_lost}
        note, small = source_files(target, record["slide_digest"])
        write_whole(note, os.fsencode(job.scan))
        write_whole(small, as_jpeg(picture))
        write_whole(recipe.out / THUMBNAILS / f"{job.name}.jpg", as_jpeg(outlined))
        layout = _layout(slide, sides, scale, recipe, job)
        write_for_clam(recipe.out, corners[is_whole], layout)
        write_features(recipe, target, features, corners[is_whole], (record, layout))
    return remarks


def _tile_sides(slide: Slide, scale: Scale | None, recipe: Recipe) -> tuple[int, int]:
    """Return the width and height of a tile in pixels of the finest level."""
    side: float = recipe.tile_size
    if recipe.mpp is not None:
        if scale is None:
            raise lacking_scale(slide.reader)
        if scale.across > 2.2 * recipe.mpp:
            raise ValueError(
                f"its scale of {scale.across:g} µm per pixel is too coarse for "
                f"{option('mpp', recipe.mpp)}. If that scale is wrong, overrule it in "
                f"{option('scales')}"
            )
        side *= recipe.mpp / scale.across
    aspect = scale.across / scale.down if scale else 1
    width, height = max(1, round(side)), max(1, round(side * aspect))
    if slide.bounds[2] * slide.bounds[3] / (width * height) > _MOST_TILES:
        raise ValueError(
            f"it would have more than the limit of {_MOST_TILES:,} tiles. Raise {option('mpp')}"
        )
    return width, height


def _choose_tiles(
    slide: Slide, sides: tuple[int, int], recipe: Recipe, job: Job, pool: Any, remarks: list[str]
) -> tuple[np.ndarray, Image.Image]:
    """Return the corners of the tiles, and the slide in small."""
    size = slide.bounds[2:]
    downsample = max(min(min(sides) / 12, max(size) / 400), max(size) / 2048, 1)
    overview, damaged = slide.overview(downsample, spread=pool.map)
    mask, ignored = drawn_masks(job.regions, size, damaged.shape) if job.regions else (None, False)
    if mask is None:
        if recipe.min_tissue and is_dark(overview):
            raise ValueError(
                "it is dark and shows no glass, like fluorescence, or 12 bits that are declared "
                f"as 16. Save it in 8-bit RGB, or take it as it is with {option('regions')} or "
                f"{option('min_tissue', 0)}"
            )
        mask, ink = tissue_mask(overview)
        if ink.sum() > mask.sum() > 0:
            remarks.append(
                "most of its colour was taken for pen marks. If that is stain, draw its tissue and "
                f"pass {option('regions')}"
            )
        mask |= damaged  # it may be tissue, so its tiles are tried and counted
    mask[ignored] = False
    (picture := on_white(overview)).thumbnail((1500, 1500), Image.Resampling.BILINEAR)
    return tile_corners(mask, size, sides, recipe.min_tissue) + slide.bounds[:2], picture


def _encode(
    slide: Slide,
    corners: np.ndarray,
    sides: tuple[int, int],
    recipe: Recipe,
    job: Job,
    threads: Any,
    features: IO[bytes],
) -> tuple[np.ndarray, str]:
    """Write the features of the readable tiles. Return which those are, and the precision."""
    encoder, is_whole = recipe.open_encoder(), np.ones(len(corners), bool)
    size = recipe.tile_size, recipe.tile_size

    def read(rows: slice) -> np.ndarray:
        tiles = np.empty((rows.stop - rows.start, 3, *size), np.uint8)
        for tile, row in zip(tiles, range(rows.start, rows.stop), strict=True):
            try:
                box = *corners[row].tolist(), *sides
                tile[:] = slide.read(box, size, _resize).transpose(2, 0, 1)
            except ValueError as error:
                is_whole[row] = False
                if 2 * is_whole.sum() < len(corners):  # the rest would not stand for the slide
                    raise ValueError(f"most of its tiles cannot be read: {error}") from error
        return tiles if is_whole[rows].all() else tiles[is_whole[rows]]

    batches = list(gen_batches(len(corners), recipe.batch_size))
    bar = {"total": len(batches), "unit": "tile", "unit_scale": recipe.batch_size}
    for tiles in progress(_ahead(read, batches, *threads), job.name, **bar):
        if len(tiles):
            if not np.isfinite(part := encoder.encode_bytes(tiles)).all():
                raise ValueError("the encoder gave NaN or infinity for it")
            features.write(part.data)
    half = encoder.half_type(encoder.model.side or recipe.tile_size)
    return is_whole, str(half or "float32").removeprefix("torch.")


def _resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Give Pillow's result to within one level, in a quarter of its time."""
    import torch

    planes = torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)
    planes = torch.nn.functional.interpolate(planes, size[::-1], mode="bilinear", antialias=True)
    return planes[0].permute(1, 2, 0).numpy()


def _ahead(function: Any, items: list[Any], pool: Any, n_threads: int) -> Iterator[Any]:
    """Yield the results in order, with the threads no more than one item each ahead."""
    coming: deque[Any] = deque()
    for item in items:
        coming.append(pool.submit(function, item))
        if len(coming) > n_threads:
            yield coming.popleft().result()
    while coming:
        yield coming.popleft().result()


def _record(job: Job, recipe: Recipe, scale: Scale | None) -> dict[str, Any]:
    """Return what tells whether a later run would give this slide the same features."""
    return {
        "slide_digest": scan_digest(job.scan),
        "slide_mpp": scale.across if scale else 0.0,
        "scale_source": scale.source if scale else "none",
        "min_tissue": recipe.min_tissue,
        "regions_digest": scan_digest(job.regions) if job.regions else "",
    }


def _layout(
    slide: Slide, sides: tuple[int, int], scale: Scale | None, recipe: Recipe, job: Job
) -> dict[str, Any]:
    """Return the attributes of the coords, by which TRIDENT and CLAM read the tiles again."""
    downsamples = np.array(slide.reader.downsamples)
    exact = np.flatnonzero(np.abs(sides[0] / downsamples - recipe.tile_size) < 0.5)
    magnification = MPP_AT_1X / scale.across if scale else 1.0
    bounds = "bounds_x", "bounds_y", "bounds_width", "bounds_height"
    return {
        "name": job.name,
        **({"patch_level": exact[0]} if len(exact) else {}),  # where a tile has patch_size pixels
        "patch_size": recipe.tile_size,
        "patch_size_level0": sides[0],
        "patch_height_level0": sides[1],
        "overlap": 0,
        "level0_magnification": magnification,
        "target_magnification": magnification * recipe.tile_size / sides[0],
        **dict(zip(("level0_width", "level0_height"), slide.reader.size, strict=True)),
        **dict(zip(bounds, slide.bounds, strict=True)),
    }


def _outlined(picture: Any, corners: np.ndarray, sides: tuple[int, int], width: int) -> Any:
    """Draw the tiles on a small picture of a slide that is so wide."""
    picture, scale = picture.copy(), picture.width / width
    pen, line = ImageDraw.Draw(picture, "RGBA"), (0, 120, 40, 255) if sides[0] * scale > 8 else None
    for box in (np.hstack([corners, corners + sides]) * scale).tolist():
        pen.rectangle(box, (0, 160, 60, 40), line)
    return picture
