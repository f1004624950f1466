"""skmipl extract."""

from pathlib import Path
from typing import Any


def scale(text: str) -> float | None:
    """Read a number or "none". argparse shows this function's name in its error."""
    return None if text.lower() == "none" else float(text)


def moments(text: str) -> Any:
    """Read "imagenet", or numbers with commas between them."""
    return "imagenet" if text.lower() == "imagenet" else list(map(float, text.split(",")))


def switch(text: str) -> Any:
    """Read "on", "off" or "auto"."""
    return [True, False, "auto"][["on", "off", "auto"].index(text.lower())]


def add_options(add: Any) -> None:
    """Declare the options, under the names of the keywords that they set."""
    add("slides", nargs="+", type=Path, help="folders of slides, or the slides themselves")
    add(
        "--encoder", required=True, help="a name, such as uni or facebook/dinov2-small, or a folder"
    )
    add("--mpp", type=scale, default=0.5, help="micrometres per pixel of a tile, or none (0.5)")
    add("--tile-size", type=int, default=224, help="the side of a tile in pixels (224)")
    add("--slide-mpp", type=float, help="micrometres per pixel of slides that record no scale")
    add("--scales", type=Path, help="a table of slide_id and mpp, which overrules the files")
    add("--regions", type=Path, help="a folder of <slide>.geojson from QuPath, to tile within")
    add("--min-tissue", type=float, default=0.1, help="the least share of tissue in a tile (0.1)")
    recipes = "own", "stated", "generic"
    add("--recipe", choices=recipes, default="own", help="stated ignores the encoder's card (own)")
    add("--normalization", type=moments, help="imagenet, or 3 means and 3 spreads with commas")
    add("--mixed-precision", type=switch, default="auto", help="on, off or auto (auto)")
    add("--batch-size", type=int, default=32, help="tiles that are encoded at once (32)")
    add("--device", default="auto", help="cpu or cuda; by default a GPU if there is one")
    add("--max-pixels", type=float, default=5e10, help="refuse a larger slide (5e10)")
    add("--trust-remote-code", action="store_true", help="let the encoder run its own code")


def run(**options: Any) -> int:
    """Extract, and say whether every slide has features."""
    from skmipl.slides import extract_features

    try:
        result = extract_features(**options)
    except MemoryError as error:  # its message names the remedy
        raise OSError(str(error) or "There is no more memory.") from error
    print(
        f"Slides: {len(result.written)} written to {options['out']}, "
        f"{len(result.skipped)} already there, {len(result.failed)} failed."
    )
    if result.unused:
        print(f"Files that are no slides of their own: {len(result.unused)}.")
        for path, why in result.unused.items() if options["verbose"] else ():
            print(f"- {path}: {why}")
    return 1 if result.failed else 0
