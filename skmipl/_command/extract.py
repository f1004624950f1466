"""skmipl extract."""

import inspect
from argparse import Namespace

from skmipl.nn._devices import resolve_device
from skmipl.slides import extract_features


def run(arguments: Namespace) -> int:
    """Extract, and say whether every slide has features."""
    resolve_device(arguments.device)  # once, and not for each slide
    names = inspect.signature(extract_features).parameters
    options = {name: value for name, value in vars(arguments).items() if name in names}
    result = extract_features(**options, verbose=not arguments.quiet)
    print(
        f"Slides: {len(result.written)} written to {arguments.out}, "
        f"{len(result.skipped)} already there, {len(result.failed)} failed."
    )
    return 1 if result.failed else 0
