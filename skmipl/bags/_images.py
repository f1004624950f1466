"""The image reader: every form of a picture becomes RGB values from 0 to 1."""

import os
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._utils.files import refuse_pointer
from skmipl._utils.messages import warn
from skmipl.bags._bags import Bags
from skmipl.bags._convert import as_numbers
from skmipl.exceptions import DataWarning

_FORMS = "a sequence of images: arrays of shape (height, width, 3), Pillow images or file paths"
_PHOTOMETRIC = 262  # the TIFF tag that is 0 if white is stored as 0


def list_images(X: Any) -> list[Any]:
    """Return the images of X one by one, without reading any."""
    if isinstance(X, str | bytes | os.PathLike) or _is_pillow(X):
        raise TypeError(
            f"X must be {_FORMS}; got the single {type(X).__name__} {X!r}. Pass [X] for one image, "
            "or sorted(Path(X).glob('*.png')) for a folder."
        )
    if isinstance(X, Bags | Mapping | Set) or not isinstance(X, Iterable):
        raise TypeError(f"X must be {_FORMS}; got {type(X).__name__}.")
    shape = tuple(getattr(X, "shape", ()))
    if len(shape) == 2 and shape[1] == 1:  # a column of paths
        X, shape = np.asarray(X)[:, 0], ()
    if len(shape) == 3 and shape[0] in (3, 4) and shape[2] > 4:
        raise ValueError(
            f"X has shape {shape}, which is ambiguous: {shape[0]} grey images, or one with its "
            "channels first. Pass list(X) for the former, or [np.moveaxis(X, 0, -1)]."
        )
    if len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4):
        raise ValueError(
            f"X has shape {shape}, which is a table or a single image; expected {_FORMS}. Pass "
            "[X] for one image, and reshape flattened ones."
        )
    if not (images := list(X)):
        raise ValueError("X holds no images; at least one is needed.")
    return images


def name_image(source: Any, index: int) -> str:
    """Name an image in an error, with its file if it has one."""
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "filename", None)
    return f"Image {index} ({str(path)!r})" if path else f"Image {index} of X"


def read_image(source: Any, name: str, max_pixels: int | None = None) -> np.ndarray:
    """Return the upright picture, on white if transparent, as float32 (height, width, 3)."""
    if isinstance(source, str | os.PathLike) or _is_pillow(source):
        pixels = _decode(source, name, max_pixels)
    elif not isinstance(source, list | tuple) and not getattr(source, "shape", ()):
        raise ValueError(
            f"{name} is {source!r:.40}; expected an array, a Pillow image or a file path."
        )
    else:
        pixels = as_numbers(source, name)
        _check_axes(pixels.shape, name)
        _check_size(pixels.shape[0], pixels.shape[1], name, max_pixels)
    return _as_rgb(pixels, name)


def _as_rgb(pixels: np.ndarray, name: str) -> np.ndarray:
    image = _to_unit_range(np.atleast_3d(pixels), name)
    if image.shape[2] in (2, 4):
        image = image[..., :-1] * image[..., -1:] + (1 - image[..., -1:])
    return image.repeat(3, axis=2) if image.shape[2] == 1 else image


def read_image_bytes(path: Path, name: str, max_pixels: int, remedy: str) -> np.ndarray:
    """Return a file's picture likewise in 8 bits, which takes a quarter of the memory."""
    try:
        pixels = _decode(path, name, max_pixels)
    except _TooLargeError as error:
        raise ValueError(f"{name} has over {max_pixels:,} pixels. {remedy}") from error
    if pixels.dtype == np.uint8 and pixels.shape[2:] == (3,):
        return pixels
    return np.rint(255 * _as_rgb(pixels, name)).astype(np.uint8)


def _is_pillow(source: Any) -> bool:
    return hasattr(source, "getexif")


def _decode(source: Any, name: str, max_pixels: int | None) -> np.ndarray:
    import PIL.Image

    pillow = PIL.Image
    try:
        if _is_pillow(source):
            return _pixels_of(source, name, max_pixels)
        refuse_pointer(Path(source))
        # Given a name, Pillow scrambles some rotated TIFF files.
        with Path(source).open("rb") as file, pillow.open(file) as opened:
            stacked = _is_stack(opened)
            pixels = _pixels_of(opened, name, max_pixels)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{name} does not exist.") from error
    except pillow.UnidentifiedImageError as error:
        is_empty = not Path(source).stat().st_size
        cause = "it is empty" if is_empty else "its format is unknown, or it is damaged"
        raise ValueError(
            f"{name} cannot be read as an image: {cause}. Expected a file that Pillow opens, such "
            "as PNG, JPEG or TIFF."
        ) from error
    except (MemoryError, _TooLargeError):
        raise
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning) as error:
        raise _TooLargeError(f"{name} is past Pillow's own limit on pixels: {error}") from error
    except Exception as error:  # Pillow's decoders raise many kinds
        raise ValueError(
            f"{name} cannot be read as an image: {str(error) or 'it may be closed.'}"
        ) from error
    if stacked:  # without the name, so that a folder of such files warns once
        warn(
            "A TIFF file holds several pages of one size, such as channels or slices, and only "
            "the first is read. To choose or combine them, pass arrays or Pillow images.",
            DataWarning,
        )
    return pixels


def _is_stack(image: Any) -> bool:
    """Tell whether a TIFF file has a second page that is no smaller copy of the first."""
    if image.format != "TIFF" or not image.is_animated:
        return False
    size = image.size
    try:
        image.seek(1)
        return image.size == size
    except Exception:  # a page that Pillow cannot read must not cost the first
        return False
    finally:
        image.seek(0)


def _pixels_of(image: Any, name: str, max_pixels: int | None) -> np.ndarray:
    _check_size(image.height, image.width, name, max_pixels)
    deep = image.format in ("PNG", "PPM")  # their 16 bits may open as mode I
    inverted = image.mode.startswith("I;16") and getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == 0
    import PIL.ImageOps

    image = PIL.ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # grey of 16 or 32 bits, which convert() would clip
        pixels = np.asarray(image, np.uint16 if deep else None)
        if "transparency" in image.info:
            return np.where(pixels == image.info["transparency"], np.uint16(65535), pixels)
        return ~pixels if inverted else pixels  # Pillow does this for 8 bits only
    if image.mode == "F":
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


class _TooLargeError(ValueError):
    """Told apart from the ValueError of a decoder."""


def _check_size(height: int, width: int, name: str, max_pixels: int | None) -> None:
    if max_pixels is not None and height * width > max_pixels:
        raise _TooLargeError(
            f"{name} has {height:,} x {width:,} pixels, past the limit max_pixels={max_pixels:,}. "
            "Cut it into tiles, or raise the limit."
        )


def _check_axes(shape: tuple[int, ...], name: str) -> None:
    if len(shape) == 3 and shape[0] in (1, 3, 4) and shape[1] > 4:
        problem = "so the position of its channels is ambiguous"
        if shape[2] > 4:
            problem = "with what look like channels first"
        raise ValueError(
            f"{name} has shape {shape}, {problem}. Expected (height, width, channels) with more "
            "than 4 rows; np.moveaxis(image, 0, -1) puts the channels last."
        )
    if len(shape) not in (2, 3) or 0 in shape or (len(shape) == 3 and shape[2] > 4):
        raise ValueError(
            f"{name} has shape {shape}; expected (height, width) or (height, width, channels), "
            "with 1 to 4 channels."
        )


def _to_unit_range(pixels: np.ndarray, name: str) -> np.ndarray:
    kind, size = pixels.dtype.kind, pixels.dtype.itemsize
    white = 1 if kind in "bf" else 65535 if (kind, size) == ("u", 2) else 255
    if kind != "u" or size > 2:
        low, high = float(pixels.min()), float(pixels.max())
        if not np.isfinite([low, high]).all():
            raise ValueError(f"{name} contains NaN or infinity.")
        if low < -1e-4 or high > white + 1e-4:  # resampling may overshoot by a rounding error
            raise ValueError(
                f"{name} has {pixels.dtype} values from {low:g} to {high:g}, outside the expected "
                f"range of 0 to {white}. Scale them to floats from 0 to 1, or pass uint8 or uint16."
            )
        pixels = pixels.clip(0, white)
    image = pixels.astype(np.float32, order="C")
    image /= white
    return image
