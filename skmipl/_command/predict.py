"""skmipl predict."""

from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skmipl._command.files import read_model, write_csv
from skmipl._command.inputs import load_bags
from skmipl._utils.messages import warn
from skmipl._utils.rules import PROBABILITY
from skmipl._utils.unwrap import unwrap
from skmipl._utils.writing import refuse_to_overwrite
from skmipl.slides import write_geojson, write_heatmaps

_DRAWN = {"geojson": ["*.geojson"], "heatmaps": ["*.png", "*.tiles/*.png"]}


def run(arguments: Namespace) -> int:
    """Predict, and draw what was asked for."""
    out, wanted = arguments.out, [n for n in _DRAWN if getattr(arguments, n)]
    refuse_to_overwrite([out / name for name in ("predictions.csv", *_DRAWN)], arguments.overwrite)
    PROBABILITY.check("--alpha", arguments.alpha, "skmipl predict")
    import matplotlib

    if arguments.cmap and arguments.cmap not in matplotlib.colormaps:
        raise ValueError(f"matplotlib has no colour map {arguments.cmap!r}. Try viridis or Greens.")
    stored = read_model(arguments.run)
    if wanted and not hasattr(model := unwrap(stored["model"])[0], "instance_scores"):
        raise ValueError(f"--{wanted[0]} needs evidence, which {type(model).__name__} lacks.")
    if stored["by_patient"] and not arguments.patients:
        warn("The model learnt from whole patients. To predict for those too, pass --patients.")
    options: dict[str, Any] = {"by_group": True} if arguments.patients else {}
    if stored["features"] is not None:
        options["features"] = list(stored["features"])
    patients = arguments.patients and arguments.patients.absolute()
    bags = load_bags(arguments, patients, label=None, **options)
    if wanted and (not bags.data.is_lazy or bags.data[:1].regions is None):
        raise ValueError(f"--{wanted[0]} needs a folder of features with tile coordinates.")
    write_csv(out / "predictions.csv", _predictions(stored, bags))
    for name, patterns in _DRAWN.items():  # those of an earlier model would mislead
        for stale in [path for pattern in patterns for path in (out / name).glob(pattern)]:
            stale.unlink()
    print(f"Wrote the predictions to {out / 'predictions.csv'}.")
    if arguments.geojson:
        write_geojson(stored["model"], bags.data, out / "geojson", overwrite=True)
    if arguments.heatmaps:
        style = {name: getattr(arguments, name) for name in ("cmap", "alpha", "slides")}
        write_heatmaps(
            stored["model"],
            bags.data,
            out / "heatmaps",
            overwrite=True,
            verbose=not arguments.quiet,
            **style,
        )
    return 0


def _predictions(stored: dict[str, Any], bags: Bunch) -> list[dict[str, Any]]:
    model, X = stored["model"], bags.data
    names, proba = np.array(list(map(str, model.classes_)), object), model.predict_proba(X)
    if hasattr(model, "predict_set"):
        labels, sets = names[proba.argmax(axis=1)].tolist(), model.predict_set(X)
    else:
        sets = proba > 0.5
        labels = ["; ".join(names[row]) for row in sets]
    novel = (
        [""] * len(X) if stored["novelty"] is None else (stored["novelty"].predict(X) < 0).tolist()
    )
    return [
        {"id": name, "label": label}
        | {f"p_{c}": float(f"{p:.7g}") for c, p in zip(names, chances, strict=True)}
        | {"prediction_set": "; ".join(names[chosen]), "novel": flag}
        for name, label, chances, chosen, flag in zip(
            bags.ids.tolist(), labels, proba, sets, novel, strict=True
        )
    ]
