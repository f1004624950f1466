"""skmipl extract."""

from pathlib import Path
from typing import Any


def scale(text: str) -> float | None:
    """Read a number or "none". argparse shows this function's name in its error."""
    return None if text.lower() == "none" else float(text)


def add_options(add: Any) -> None:
    """Declare the options, under the names of the keywords that they set."""
    add("slides", nargs="+", type=Path, help="a folder of slides, or the slides themselves")
    add("--encoder", required=True, help="a model's name, such as facebook/dinov2-small, or folder")
    add("--mpp", type=scale, default=0.5, help="micrometres per pixel of a tile, or none (0.5)")
    add("--tile-size", type=int, default=224, help="the side of a tile in pixels (224)")
    add("--slide-mpp", type=float, help="micrometres per pixel of slides that record no scale")
    add("--min-tissue", type=float, default=0.1, help="the least share of tissue in a tile (0.1)")
    add("--batch-size", type=int, default=32, help="tiles that are encoded at once (32)")
    add("--device", default="auto", help="cpu or cuda; by default a GPU if there is one")
    add("--max-pixels", type=float, default=5e10, help="refuse a larger slide (5e10)")
    add("--trust-remote-code", action="store_true", help="let the encoder run its own code")


def run(**options: Any) -> int:
    """Extract, and say whether every slide has features."""
    from skmipl.nn._devices import resolve_device
    from skmipl.slides import extract_features

    resolve_device(options["device"])  # once, and not for each slide
    result = extract_features(**options)
    print(
        f"Slides: {len(result.written)} written to {options['out']}, "
        f"{len(result.skipped)} already there, {len(result.failed)} failed."
    )
    return 1 if result.failed else 0
