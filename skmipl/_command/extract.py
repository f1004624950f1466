"""skmipl extract."""

import inspect
from argparse import Namespace

from skmipl.slides import extract_features


def run(arguments: Namespace) -> int:
    """Extract, and say whether every slide has features."""
    names = inspect.signature(extract_features).parameters
    options = {name: value for name, value in vars(arguments).items() if name in names}
    result = extract_features(**options, verbose=not arguments.quiet)
    counts = map(len, (result.written, result.skipped, result.failed))
    print(
        "Slides: {} written to {out}, {} already there, {} failed.".format(
            *counts, out=arguments.out
        )
    )
    return 1 if result.failed else 0
