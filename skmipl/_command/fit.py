"""skmipl fit."""

import ast
import json
import platform
import sys
from argparse import Namespace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.utils import Bunch

import skmipl
from skmipl._command.files import MODEL, write_csv, write_model
from skmipl._command.inputs import load_audit, load_training_data
from skmipl._core.classifier import Classifier
from skmipl._core.unwrap import is_multi_label
from skmipl._utils.messages import import_extra
from skmipl._utils.rules import check_parameters, one_of
from skmipl._utils.writing import refuse_to_overwrite, write_whole
from skmipl.model_selection import CandidateKFold, cross_val_proba
from skmipl.report import review_table, write_report

_OUTPUTS = MODEL, "labels.csv", "report.html", "run.json"
_LIBRARIES = "numpy", "scikit-learn", "skorch", "torch", "skops"


def run(arguments: Namespace) -> int:
    """Fit, and write everything that a colleague or a later prediction needs."""
    out, say = arguments.out, (lambda text: arguments.quiet or print(text, file=sys.stderr))
    for module in "skops", "matplotlib":  # before the work, not after it
        import_extra(module, "report")
    _check_outputs(arguments)
    estimator, bags = _make_estimator(arguments), load_training_data(arguments)
    classes = skmipl.DawidSkene().fit(bags.y).classes_ if bags.kind == "votes" else bags.classes
    audited = arguments.audit and load_audit(arguments.audit, bags, classes, arguments.encoding)
    out.mkdir(parents=True, exist_ok=True)
    say(f"Fitting {type(estimator).__name__} to {len(bags.data):,} bags of {len(classes)} classes.")
    model, proba = _fit(estimator.set_params(classes=classes), bags, arguments.seed)

    say("Learning what ordinary bags look like.")
    n_units = len(bags.data if bags.groups is None else set(bags.groups))
    novelty = skmipl.NoveltyDetector().fit(bags.data, groups=bags.groups) if n_units >= 5 else None
    names = bags.data.feature_names
    write_model(out, model=model, novelty=novelty, by_patient=arguments.by_patient, features=names)

    say("Writing the report.")
    about = {"proba": proba, "ids": bags.ids, "groups": bags.groups, "sites": bags.sites}
    table = review_table(model, bags.y, **about).sort_values("review_rank")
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


def _make_estimator(arguments: Namespace) -> Any:
    name = arguments.estimator or ("MIML" if arguments.multi_label else "AutoMIPL")
    name += "Classifier" * (f"{name}Classifier" in skmipl.__all__)
    suitable = [
        known
        for known in skmipl.__all__
        if issubclass(cls := getattr(skmipl, known), Classifier)
        and cls is not skmipl.CandidateStackingClassifier
        if is_multi_label(cls()) == arguments.multi_label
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
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            value = {"true": True, "false": False, "none": None}.get(text, text)
        estimator.set_params(**{key: value})
    check_parameters(estimator)
    return estimator


def _fit(estimator: Any, bags: Bunch, seed: int) -> tuple[Any, np.ndarray]:
    """Return the model, and its out-of-fold probabilities."""
    X, y, groups = bags.data, bags.y, bags.groups
    if bags.kind == "multi-label":
        cv, params = CandidateKFold(balance="labels"), {"groups": groups}
        proba = cross_val_proba(estimator, X, y, groups=groups, cv=cv, params=params)
        return estimator.fit(X, y, groups=groups), proba
    if bags.kind == "votes":
        estimator = skmipl.CrowdClassifier(estimator, random_state=seed)
    model = skmipl.ConformalClassifier(estimator).fit(X, y, groups=groups)
    return model, model.oof_proba_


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
