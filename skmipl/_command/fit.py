"""skmipl fit."""

import ast
from pathlib import Path
from typing import Any

from skmipl._command.reading import add_bag_options, add_label_options, with_votes
from skmipl._utils.messages import option, warn
from skmipl.exceptions import ReliabilityWarning


def add_options(add: Any) -> None:
    """Declare the options."""
    add_bag_options(add)
    add_label_options(add)
    add("--multi-label", action="store_true", help="all labels of a bag are true, not just one")
    add("--balanced", action="store_true", help="weigh all classes equally")
    add("--splits", nargs="+", help="CLAM's files or their folder, or a table or column of folds")
    add(
        "--split-by",
        choices=["patient", "site"],
        help="what to hold out whole; by default sites, if there are three or more",
    )
    add("--previous", type=Path, help="an earlier run, for the report to say what has changed")
    add("--estimator", help="by default AutoMIPLClassifier, or MIMLClassifier for --multi-label")
    add("--param", dest="params", action="append", metavar="NAME=VALUE", help="of the estimator")
    add("--seed", dest="random_state", type=int, help="makes the fit repeatable (0)")


def run(params: Any = (), **options: Any) -> int:
    """Fit, and say where to look."""
    from skmipl import study

    if len(options.get("splits", ())) == 1:
        (options["splits"],) = options["splits"]
    result = study.fit(params=dict(map(_parameter, params)), **with_votes(options))
    for caution in result.cautions:
        warn(caution, ReliabilityWarning)
    for role, noun in ("group", "patients"), ("site", "hospitals"):
        if role not in options and result.cohort[f"{role}s"] is None:
            print(f"If a column names the {noun}, pass it as {option(role)}.")
    print(f"Wrote the model and its figures to {options['out']}. Open report.html first.")
    return 0


def _parameter(setting: str) -> tuple[str, Any]:
    name, equals, text = setting.partition("=")
    if not equals:
        raise ValueError(f"--param takes NAME=VALUE, such as max_epochs=20; got {setting!r}.")
    try:
        return name, ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return name, {"true": True, "false": False, "none": None}.get(text, text)
