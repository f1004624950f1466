"""Files of features of format 1, which held their scan and named an encoder by its weights."""

import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np


def source_inside(file: Any) -> tuple[str | None, bytes | None]:
    """Return the path and the picture of the scan that an open file holds, if it is of format 1."""
    if "slide" not in getattr(file.names, "attrs", {}) or "thumbnail" not in file.names:
        return None, None
    return str(file.names.attrs["slide"]), file.get("thumbnail")[:].tobytes()


def _mark(weights: list[Any], description: str) -> str:
    """Hash arrays in their order, or else the repr of a module that has none, as format 1 did."""
    digest = hashlib.sha256(b"list\0")
    for array in weights:
        digest.update(f"{array.dtype} {array.shape}\0".encode())
        digest.update(np.ascontiguousarray(array).data)
    if not weights:
        digest.update(repr(description).encode(errors="replace") + b"\0")
    digest.update(b"end\0")
    return digest.hexdigest()[:12]


def record_of_format_1(model: Any, encoder: Any, is_on_hub: bool) -> dict[str, str]:
    """Return the mark that format 1 gave an encoder, if it gave the same features for it."""
    if not model.is_as_stated:
        return {}
    if model.untrained:  # they were drawn at random and hashed, so only the name says anything
        return {"encoder_weights": "any"} if is_on_hub else {}
    weights = (value.detach().cpu() for value in model.state_dict().values())
    arrays = [(w.float() if w.is_floating_point() else w).numpy() for w in weights]
    return {"encoder_weights": _mark(arrays, repr(encoder))}


def is_read_anew(slide: Any, scale: Any, slide_mpp: float | None) -> bool:
    """Tell whether format 1 would have held wrong features for a slide."""
    if scale is None:
        return slide.reader.is_assembled
    # It knew only the scale that OpenSlide reports.
    is_new = scale.source == "magnification" or (
        scale.source == "file" and not hasattr(slide.reader, "properties")
    )
    was_other = is_new and slide_mpp is not None and abs(scale.across / slide_mpp - 1) > 0.05
    return slide.reader.is_assembled or scale.across != scale.down or was_other


def why_outdated(
    path: Path, stored: dict[str, Any], picture: bytes | None, scan: Path, slide: Any, scale: Any
) -> str | None:
    """Say why a file of format 1 does not stand for a scan."""
    from PIL import Image

    if stored.get("slide_bytes") != (status := scan.stat()).st_size:
        return f"from another scan than {scan}"
    if is_read_anew(slide, scale, None):
        return "by a release that misread the colours or the shape of this scan's pixels"
    if scale and stored["mpp"] and abs(stored["slide_mpp"] / scale.across - 1) > 0.05:
        return f"for a slide of {stored['slide_mpp']:g} µm per pixel, and it has {scale.across:g}"
    if picture and (stored["slide"] != str(scan) or status.st_mtime > path.stat().st_mtime):
        small = slide.overview(max(1, max(size := slide.reader.size) / 256), (0, 0, *size))[0]
        small[small[..., 3] < 128] = 255
        pictures = Image.open(io.BytesIO(picture)), Image.fromarray(small[..., :3])
        then, now = (
            np.asarray(p.resize((12, 12), Image.Resampling.BILINEAR), int) for p in pictures
        )
        if np.abs(then - now).max() > 12:
            return f"from another scan than {scan}"
    return None
