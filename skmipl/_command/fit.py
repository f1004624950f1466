"""skmipl fit."""

import ast
import json
import platform
import sys
from argparse import Namespace
from collections import Counter
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.utils import Bunch

import skmipl
from skmipl._command.files import MODEL, write_csv, write_model
from skmipl._command.inputs import load_audit, load_training_data
from skmipl._core.classifier import Classifier
from skmipl._utils.messages import name_items, warn
from skmipl._utils.rules import check_parameters, one_of
from skmipl._utils.unwrap import is_multi_label
from skmipl._utils.writing import refuse_to_overwrite, write_whole
from skmipl.model_selection import CandidateKFold, cross_val_proba
from skmipl.report import write_report
from skmipl.report._findings import cautions
from skmipl.report._queue import Review

_OUTPUTS = MODEL, "labels.csv", "report.html", "run.json"
_LIBRARIES = "numpy", "scikit-learn", "skorch", "torch", "skops"


def run(arguments: Namespace) -> int:
    """Fit, and write everything that a colleague or a later prediction needs."""
    out, say = arguments.out, (lambda text: arguments.quiet or print(text, file=sys.stderr))
    _check_outputs(arguments)
    estimator, bags = _make_estimator(arguments), load_training_data(arguments)
    classes = skmipl.DawidSkene().fit(bags.y).classes_ if bags.kind == "votes" else bags.classes
    _check_cohort(bags, classes)
    groups = _groups(bags, arguments.split_by)
    audited = arguments.audit and load_audit(arguments.audit, bags, classes, arguments.encoding)
    out.mkdir(parents=True, exist_ok=True)
    say(
        f"Fitting {type(estimator).__name__} to {len(bags.data):,} bags "
        f"of {_listed(bags, classes)}."
    )
    model, proba = _fit(estimator.set_params(classes=classes), bags, groups, arguments.seed)

    say("Learning what ordinary bags look like.")
    can_compare = _n_units(bags, bags.groups) >= 5
    novelty = skmipl.NoveltyDetector().fit(bags.data, groups=bags.groups) if can_compare else None
    names = bags.data.feature_names
    write_model(out, model=model, novelty=novelty, by_patient=arguments.by_patient, features=names)

    say("Writing the report.")
    about = {"proba": proba, "ids": bags.ids, "groups": groups, "sites": bags.sites}
    review = Review.of(model, bags.y, proba)
    separator = f"{arguments.separator} "
    table = review.table(bags.ids, bags.groups, bags.sites, separator).sort_values("review_rank")
    write_csv(out / "labels.csv", table.to_dict("records"))
    notes = list(arguments.warnings)
    write_report(
        model,
        bags.data,
        bags.y,
        out / "report.html",
        audited=audited,
        notes=notes,
        overwrite=True,
        **about,
    )
    for caution in cautions(review, groups, bags.sites):  # the report has them already
        warn(caution)
    record = json.dumps(_record(arguments, estimator, bags), indent=2, default=str)
    write_whole(out / "run.json", record.encode())
    print(f"Wrote {', '.join(_OUTPUTS)} to {out}. Open report.html first.")
    return 0


def _check_outputs(arguments: Namespace) -> None:
    if arguments.out.is_file():
        raise ValueError(f"--out must be a folder, but {arguments.out} is a file.")
    if arguments.audit and arguments.multi_label:
        raise ValueError("--audit is for bags with one true label.")
    refuse_to_overwrite([arguments.out / name for name in _OUTPUTS], arguments.overwrite)
    given = arguments.labels or arguments.data / "labels.csv", arguments.data, arguments.clinical
    if (arguments.out / "labels.csv").resolve() in [path.resolve() for path in given if path]:
        raise ValueError(
            f"The results would replace your labels in {arguments.out}. Choose another --out."
        )


def _check_cohort(bags: Bunch, classes: np.ndarray) -> None:
    if len(classes) < 2 and bags.kind != "multi-label":
        raise ValueError(
            f"The labels name only the {name_items('class', classes)}. Two are needed."
        )
    if _n_units(bags, bags.groups) < 3:
        raise ValueError("At least three patients, or bags without patients, are needed.")


def _groups(bags: Bunch, split_by: str) -> np.ndarray | None:
    """Return what no split may divide."""
    if split_by == "patient":
        return bags.groups
    if bags.sites is None or "" in bags.sites or len(set(bags.sites)) < 3:
        raise ValueError("--split-by site needs a site for every bag, and at least three sites.")
    if bags.groups is not None:
        places = Counter(patient for patient, _ in set(zip(bags.groups, bags.sites, strict=True)))
        if moved := sorted(str(patient) for patient, count in places.items() if count > 1):
            raise ValueError(f"--split-by site would divide the {name_items('patient', moved)}.")
    return bags.sites


def _n_units(bags: Bunch, groups: np.ndarray | None) -> int:
    return len(bags.data if groups is None else set(groups))


def _listed(bags: Bunch, classes: np.ndarray) -> str:
    """Show each class with the bags that name it, so that a slip is seen before the wait."""
    if bags.kind == "votes":
        return f"the {name_items('class', classes, 30)}"
    counts = (np.asarray(bags.y) > 0).sum(axis=0)
    listed = ", ".join(
        f"{c!r} ({n:,})" for c, n in zip(classes[:30].tolist(), counts, strict=False)
    )
    return f"{len(classes)} classes: {listed}{', and others' * (len(classes) > 30)}"


def _make_estimator(arguments: Namespace) -> Any:
    name = arguments.estimator or ("MIML" if arguments.multi_label else "AutoMIPL")
    name += "Classifier" * (f"{name}Classifier" in skmipl.__all__)
    suitable = [
        known
        for known in skmipl.__all__
        if issubclass(cls := getattr(skmipl, known), Classifier)
        and cls is not skmipl.CandidateStackingClassifier
        if is_multi_label(cls()) == arguments.multi_label
        and known not in skmipl.spmll.__all__  # these take no bags
    ]
    one_of(*suitable).check("--estimator", name, "skmipl fit")
    estimator = getattr(skmipl, name)()
    if hasattr(estimator, "random_state"):
        estimator.set_params(random_state=arguments.seed)
    if hasattr(estimator, "verbose") and not arguments.quiet:
        estimator.set_params(verbose=1)
    for setting in arguments.param:
        key, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"--param takes NAME=VALUE, such as max_epochs=20; got {setting!r}.")
        if key == "classes":
            raise ValueError("Give the classes with --classes, and not with --param.")
        one_of(*estimator.get_params()).check("--param", key, name)
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            value = {"true": True, "false": False, "none": None}.get(text, text)
        estimator.set_params(**{key: value})
    check_parameters(estimator)
    return estimator


def _fit(estimator: Any, bags: Bunch, groups: Any, seed: int) -> tuple[Any, np.ndarray]:
    """Return the model, and its out-of-fold probabilities."""
    X, y = bags.data, bags.y
    if bags.kind == "multi-label":
        cv = CandidateKFold(min(5, _n_units(bags, groups)), balance="labels")
        proba = cross_val_proba(estimator, X, y, groups=groups, cv=cv, params={"groups": groups})
        return estimator.fit(X, y, groups=groups), proba
    if bags.kind == "votes":
        estimator = skmipl.CrowdClassifier(estimator, random_state=seed)
    model = skmipl.ConformalClassifier(estimator)
    return model.fit(X, y, groups=groups), model.oof_proba_


def _record(arguments: Namespace, estimator: Any, bags: Bunch) -> dict[str, Any]:
    versions = {"skmipl": skmipl.__version__, "python": platform.python_version()}
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {name: version(name) for name in _LIBRARIES},
        "settings": {name: v for name, v in vars(arguments).items() if name != "warnings"},
        "estimator": type(estimator).__name__,
        "parameters": estimator.get_params() | {"classes": estimator.classes.tolist()},
        "data": {
            "bags": len(bags.data),
            "labels": bags.kind,
            "features": bags.data._origin,
            "dropped": bags.dropped,
        },
        "warnings": arguments.warnings,
    }
