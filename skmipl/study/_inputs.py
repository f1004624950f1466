"""From a folder or a table to a cohort, and one pass over its bags that survives faulty ones."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from hashlib import sha256
from itertools import count
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from joblib import parallel_config

from skmipl._utils.messages import by_reason, name_items, option, warn
from skmipl._utils.parallel import progress
from skmipl._utils.writing import write_whole
from skmipl.bags import Bags
from skmipl.bags._bags import non_finite
from skmipl.bags._layout import batch_slices, chunk_size
from skmipl.datasets import Cohort, load_cohort, read_audit
from skmipl.exceptions import DataWarning, DoubtfulLabelsError
from skmipl.study._tables import table_as_bytes
from skmipl.uncertainty import estimate_accuracy

Faults = dict[int, str]  # the reason, by row
NOT_FINITE = "it contains NaN or infinity"


def open_cohort(
    data: Any, out: Path, reading: dict[str, Any], n_jobs: int | None, **defaults: Any
) -> Cohort:
    """Take bags as they are, or load them. Doubtful labels leave a draft of codes in ``out``."""
    if not isinstance(data, str | PathLike):
        if reading:
            raise TypeError(f"Only a folder or a table takes the {name_items('option', reading)}.")
        cohort = data if isinstance(data, Cohort) else Cohort.from_labels(data, None)
        if isinstance(cohort.data, Bags):
            return cohort
        return Cohort(**{**cohort, "data": Bags(np.asarray(cohort.data)[:, None], ids=cohort.ids)})
    try:
        with parallel_config(n_jobs=n_jobs) if n_jobs else nullcontext():
            return load_cohort(data, allow_nan=True, **defaults | reading)
    except DoubtfulLabelsError as error:
        path = _write_draft(out, table_as_bytes(error.draft))
        raise ValueError(
            f"{error}\nA draft of the codes is in {path}. Complete its column 'classes', and pass "
            f"{option('codes', str(path))}."
        ) from None


def open_labelled(
    data: Any, out: Path, reading: dict[str, Any], n_jobs: int | None, **defaults: Any
) -> Cohort:
    """Open a cohort that must have labels."""
    if (cohort := open_cohort(data, out, reading, n_jobs, **defaults)).kind is None:
        raise ValueError("These bags have no labels. Pass Cohort.from_labels(X, y), or a folder.")
    return cohort


def as_fitted(stored: Any) -> dict[str, Any]:
    """Return the options that read new bags as the fit read its own, without the faulty ones."""
    features = None if stored.features is None else list(stored.features)
    return {"key": stored.key or "features", "features": features, "on_error": "drop"}


def open_audit(audit: Any, cohort: Cohort, encoding: str | None) -> dict[str, Any] | None:
    """Return true labels by id, which outlast the removal of faulty bags."""
    if audit is None:
        return None
    audited = read_audit(audit, cohort, encoding=encoding)
    verified = cohort.verified
    rows = np.array([row for row in audited if verified is not None and verified[row]], int)
    corrected = cohort.classes[np.asarray(cohort.candidates)[rows].argmax(axis=1)]
    if differ := [row for row, label in zip(rows, corrected, strict=True) if audited[row] != label]:
        raise ValueError(
            f"The audit and the corrections disagree on the {name_items('id', cohort.ids[differ])}."
        )
    return {cohort.ids[row]: label for row, label in audited.items()}


def audit_by_row(audit: dict[str, Any] | None, cohort: Cohort) -> dict[int, Any] | None:
    """Return the true labels of the bags that are still in, by their rows."""
    if audit is None:
        return None
    return {row: audit[name] for row, name in enumerate(cohort.ids) if name in audit}


def check_audit(audit: dict[str, Any] | None, cohort: Cohort) -> None:
    """Let an audit that is too small for these bags fail before the work."""
    if audit is not None:
        audited = audit_by_row(audit, cohort) or {}
        guess = np.full(cohort.candidates.shape, 1 / len(cohort.classes))
        try:
            with warnings.catch_warnings(action="ignore"):
                estimate_accuracy(cohort.candidates, guess, audited=audited, classes=cohort.classes)
        except ValueError as error:
            counted = f"Of the {len(audit)} audited bags, {len(audited)} would be tested."
            raise ValueError(f"{counted} {error}") from None


def read_once(cohort: Cohort, on_error: str) -> tuple[Cohort, np.ndarray]:
    """Check every bag, and keep them in memory if there is room. Also return their checksums."""
    bags, faults = cohort.data, Faults()
    size = bags.n_instances * prod(bags.instance_shape) * bags.dtype.itemsize
    keeps = bags.is_lazy and 4 * size < psutil.virtual_memory().available
    rows, found = np.arange(len(bags)), []
    batches = list(batch_slices(bags.sizes, chunk_size(bags.instance_shape)))
    for batch in progress(batches, "Reading"):
        sound = on_sound_bags(lambda block: block, bags[batch], rows[batch], faults)
        found += [(checksums(block), block if keeps else None) for _, block in sound]
    if faults and (on_error == "raise" or not found):
        remedy = f", or pass {option('on_error', 'drop')} to leave them out" * bool(found)
        reasons = describe_faults(name_faults(cohort, faults))
        raise ValueError(f"Some bags are faulty:{reasons}\nMend them{remedy}.")
    cohort = without_faulty(cohort, faults)
    if keeps:
        cohort.data = Bags.concatenate([block for _, block in found])
    return cohort, np.concatenate([own for own, _ in found])


def without_faulty(cohort: Cohort, faults: Faults) -> Cohort:
    """Leave some bags out, and say so."""
    if faults:
        warn(f"These bags have failed:{describe_faults(name_faults(cohort, faults))}", DataWarning)
    return cohort.drop(faults)


def _write_draft(out: Path, content: bytes) -> Path:
    """Never replace a table that the user has begun to complete."""
    paths = (out / f"codes{f'-{number}' * (number > 1)}.csv" for number in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == content)
    write_whole(path, content)
    return path


def on_sound_bags(
    function: Callable[[Bags], Any], bags: Bags, rows: np.ndarray, faults: Faults
) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield rows with the function of their bags, read once. Note those that it fails on."""
    try:
        block = bags.load()
        if not len(faulty := non_finite(block)):
            yield rows, function(block)
            return
    except (ValueError, OSError) as error:
        if len(bags) == 1:
            faults[int(rows[0])] = str(error).rstrip(".")
            return
        for half in np.array_split(np.arange(len(bags)), 2):
            yield from on_sound_bags(function, bags[half], rows[half], faults)
        return
    faults |= dict.fromkeys(rows[faulty].tolist(), NOT_FINITE)
    if len(sound := np.delete(np.arange(len(bags)), faulty)):
        yield from on_sound_bags(function, block[sound], rows[sound], faults)


def checksums(block: Bags) -> np.ndarray:
    """Return what tells a bag again under another name, and nothing of its values."""
    with np.errstate(over="ignore"):
        digests = [sha256(np.ascontiguousarray(bag, np.float32).data).hexdigest() for bag in block]
    return np.array([f"x{digest[:15]}" for digest in digests])  # never a number, to a spreadsheet


def name_faults(cohort: Cohort, faults: Faults) -> dict[str, str]:
    """Return the reasons by id."""
    return {str(cohort.ids[row]): faults[row] for row in sorted(faults)}


def describe_faults(faults: dict[str, str]) -> str:
    """List the first few reasons, each with its bags."""
    ids = by_reason(faults)
    lines = [f"\n- {name_items('id', names)}: {reason}." for reason, names in ids.items()]
    return "".join(lines[:8]) + "\n- and others." * (len(lines) > 8)
