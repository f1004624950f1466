"""From one slide to its file of features."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import gen_batches
from tqdm.auto import tqdm

from skmipl._utils.writing import remove_unfinished, write_whole, writing_whole
from skmipl.bags._lazy import read_ahead
from skmipl.slides._slide import Slide, on_white
from skmipl.slides._scale import recorded_scale
from skmipl.slides._tissue import as_jpeg, outlined, tile_corners, tissue_mask

if TYPE_CHECKING:
    from skmipl.bag_generators._pretrained import PatchEncoder

_MOST_TILES = 5_000_000  # of the grid, glass included


@dataclass(frozen=True)
class Recipe:
    """All that is the same for every slide. It travels to the workers."""

    encoder: Any
    mpp: float | None
    tile_size: int
    slide_mpp: float | None
    min_tissue: float
    batch_size: int
    device: Any
    trust_remote_code: bool
    max_pixels: float
    verbose: bool

    def open_encoder(self) -> "PatchEncoder":
        """Load the encoder on its device."""
        from skmipl.bag_generators._pretrained import PatchEncoder  # imports torch

        return PatchEncoder(self.encoder, self.device, "own", self.trust_remote_code)


def extract_slide(recipe: Recipe, source: Path, target: Path, record: dict[str, Any]) -> str | None:
    """Write the features and the thumbnail, or return why this slide has none."""
    try:
        with Slide(source, recipe.max_pixels) as slide:
            own = {"slide": str(source), "slide_bytes": source.stat().st_size}
            _extract(slide, recipe, target, record | own)
    except (ValueError, PermissionError) as error:
        return str(error).rstrip(".")
    return None


def _extract(slide: Slide, recipe: Recipe, target: Path, record: dict[str, Any]) -> None:
    slide.width, slide.height = slide.reader.size
    slide.mpp = getattr(recorded_scale(slide.reader), "across", None)
    scale, shape = slide.mpp or recipe.slide_mpp, (slide.height, slide.width)
    side = recipe.tile_size
    if recipe.mpp is not None:
        if scale is None:
            raise ValueError("it records no scale. Give its micrometres per pixel, as slide_mpp=")
        if scale > 2.2 * recipe.mpp:
            raise ValueError(
                f"its scale of {scale:g} µm per pixel is too coarse for mpp={recipe.mpp:g}"
            )
        side = max(1, round(recipe.tile_size * recipe.mpp / scale))
    if slide.width * slide.height / side**2 > _MOST_TILES:
        raise ValueError(f"it would have more than the limit of {_MOST_TILES:,} tiles. Raise mpp=")
    overview = on_white(
        slide.overview(
            max(min(side / 12, max(shape) / 400), max(shape) / 3000, 1), (0, 0, *slide.reader.size)
        )[0]
    )
    corners = tile_corners(tissue_mask(np.asarray(overview)), shape, side, recipe.min_tissue)
    overview.thumbnail((1500, 1500))
    shown = as_jpeg(outlined(overview, corners, side, slide.width))
    write_whole(target.parent / "thumbnails" / f"{target.stem}.jpg", shown)
    if not len(corners):
        raise ValueError("no tissue was found on it")

    remove_unfinished(target)
    import h5py

    done = 0
    with writing_whole(target) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(record, min_tissue=recipe.min_tissue)
        file.attrs.update(slide_mpp=scale or 0.0, scale_was_given=slide.mpp is None)
        file["thumbnail"] = np.frombuffer(as_jpeg(overview), np.uint8)
        file.create_dataset("coords", data=corners).attrs.update(
            patch_size=recipe.tile_size,
            patch_size_level0=side,
            level0_height=slide.height,
            level0_width=slide.width,
        )
        bar = tqdm(
            desc=target.stem,
            total=len(corners),
            unit="tile",
            leave=False,
            disable=None if recipe.verbose else True,
        )
        with bar:
            for part in _encode(slide, corners, side, recipe):
                if not np.isfinite(part).all():
                    raise ValueError("the encoder gave NaN or infinity for it")
                if not done:
                    features = file.create_dataset("features", (len(corners), part.shape[1]), "f4")
                features[done : done + len(part)], done = part, done + len(part)
                bar.update(len(part))


def _encode(slide: Slide, corners: np.ndarray, side: int, recipe: Recipe) -> Iterator[np.ndarray]:
    """Read the next batch of tiles while the encoder works on this one."""
    size = recipe.tile_size, recipe.tile_size

    def batches() -> Iterator[Any]:
        for rows in gen_batches(len(corners), recipe.batch_size):
            tiles = np.stack([slide.read((x, y, side, side), size) for x, y in corners[rows]])
            yield tiles / np.float32(255), corners[rows]

    encoder = recipe.open_encoder()
    encoded = encoder.encode(
        read_ahead(batches()), encoder.model.side or size[0], recipe.batch_size
    )
    return (features for features, _ in encoded)
