"""Files of features of format 1, which held their scan and named an encoder by its weights."""

import hashlib
from typing import Any


def source_inside(file: Any) -> tuple[str | None, bytes | None]:
    """Return the path and the picture of the scan that an open file holds, if it is of format 1."""
    if "slide" not in getattr(file.names, "attrs", {}) or "thumbnail" not in file.names:
        return None, None
    return str(file.names.attrs["slide"]), file.get("thumbnail")[:].tobytes()


def mark_of_weights(weights: list[Any], description: str) -> str:
    """Hash arrays in their order, or else the repr of a module that has none, as format 1 did."""
    digest = hashlib.sha256(b"list\0")
    for array in weights:
        digest.update(f"{array.dtype} {array.shape}\0".encode())
        digest.update(array.tobytes())
    if not weights:
        digest.update(repr(description).encode(errors="replace") + b"\0")
    digest.update(b"end\0")
    return digest.hexdigest()[:12]
