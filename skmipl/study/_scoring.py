"""One pass over new bags, in parts that run anywhere and are kept for a later call to resume."""

import io
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skmipl import __version__
from skmipl._labels.scores import chosen_classes, spell_classes
from skmipl._utils.parallel import run_each
from skmipl._utils.unwrap import is_multi_label, unwrap
from skmipl._utils.writing import write_whole
from skmipl.bags import Bags
from skmipl.bags._array_files import stamp
from skmipl.bags._layout import batch_slices, chunk_size
from skmipl.study._inputs import (
    NOT_FINITE,
    Faults,
    checksums,
    describe_faults,
    name_faults,
    on_sound_bags,
)
from skmipl.study._tables import by_class

_MOST_BAGS = 500  # in a part


@dataclass
class Scoring:
    """What a stored model says of each sound bag."""

    stored: Bunch
    kept: Path
    with_evidence: bool = False
    with_checksums: bool = False
    faults: Faults = field(default_factory=dict)
    parts: dict[Path, np.ndarray] = field(default_factory=dict)  # the rows in each file

    def run(self, cohort: Any, n_jobs: int | None) -> Bunch:
        """Return ``rows``, and for each its ``proba`` and so on. Refuse if there are none."""
        bags, rows = cohort.data, np.arange(len(cohort.data))
        if bags.instance_shape != (expected := self.stored.model.instance_shape_):
            raise ValueError(
                f"These instances have the shape {bags.instance_shape}, but those of the fit had "
                f"{expected}. Extract the features in the same way as for the fit."
            )
        limit = chunk_size(bags.instance_shape)
        batches = [rows[batch] for batch in batch_slices(bags.sizes, limit, _MOST_BAGS)]
        self._score(bags, batches, n_jobs)
        found = []
        for path, batch in self.parts.items():
            with np.load(path) as part:
                faulty = batch[part["faulty"]].tolist()
                self.faults |= zip(faulty, part["why"].tolist(), strict=True)
                if "rows" in part:
                    own = {name: part[name] for name in {*part} - {"faulty", "why", "evidence"}}
                    found.append(own | {"rows": batch[own["rows"]]})
        if not found:
            shutil.rmtree(self.kept, ignore_errors=True)
            reasons = describe_faults(name_faults(cohort, self.faults))
            raise ValueError(f"No bag could be predicted:{reasons}")
        order = np.concatenate([part["rows"] for part in found]).argsort()
        return Bunch(**{k: np.concatenate([part[k] for part in found])[order] for k in found[0]})

    def _score(self, bags: Bags, batches: list[np.ndarray], n_jobs: int | None) -> None:
        parts = {self._path(bags[batch], batch): batch for batch in batches}
        waiting = [
            (path, bags[rows]) for path, rows in parts.items() if not zipfile.is_zipfile(path)
        ]
        job = Scoring(self.stored, self.kept, self.with_evidence, self.with_checksums)
        calls, alone = [(part,) for _, part in waiting], []
        ended = run_each(_score_part, [job] * len(calls), calls, n_jobs, "Predicting")
        for number, result in ended:
            if not isinstance(result, Exception):
                write_whole(waiting[number][0], result)
            elif len(batch := parts.pop(waiting[number][0])) > 1:
                alone += np.split(batch, len(batch))
            else:
                self.faults[int(batch[0])] = "the worker that read it died, perhaps out of memory"
        self.parts |= parts
        if alone:
            self._score(bags, alone, n_jobs)

    def _path(self, bags: Bags, rows: np.ndarray) -> Path:
        """Name a part by all that decides its content, so that nothing stale is taken up."""
        if bags.is_lazy and not bags._files().steps:
            source: Any = [[(str(p), stamp(p)) for p in own] for own in bags.paths or ()], bags.key
        else:
            source = checksums(bags)
        wanted = self.with_evidence, self.with_checksums
        name = joblib.hash((__version__, self.stored.checksum, wanted, source, rows[0].item()))
        return self.kept / f"{name}.npz"

    def of_block(self, block: Bags) -> dict[str, np.ndarray]:
        """Ask everything of bags that are in memory."""
        model, novelty = self.stored.model, self.stored.novelty
        if not self.with_evidence:
            found = {"proba": model.predict_proba(block)}
        else:
            if hasattr(inner := unwrap(model)[0], "explain"):  # both from one pass
                proba, scores = inner.explain(block)
            else:
                proba, scores = model.predict_proba(block), inner.instance_scores(block)
            found = {"proba": proba, "evidence": np.concatenate(scores, dtype="f4")}
        if novelty is not None:
            found["novel"] = novelty.predict(block) < 0
        if self.with_checksums:
            found["checksum"] = checksums(block)
        return found

    def table(self, found: Bunch, ids: np.ndarray) -> Any:
        """Return the table of predictions."""
        model, several = self.stored.model, is_multi_label(self.stored.model)
        chosen = chosen_classes(found.proba, several)
        sets = chosen if several else model.sets_from_proba(found.proba)
        return pd.DataFrame(
            {"id": ids[found.rows], "label": spell_classes(chosen, model.classes_)}
            | by_class(found.proba, model.classes_)
            | {"prediction_set": spell_classes(sets, model.classes_), "novel": found.get("novel")}
        )


def _score_part(job: Scoring, bags: Bags) -> bytes:
    faults: Faults = {}
    sound = on_sound_bags(job.of_block, bags, np.arange(len(bags)), faults)
    blocks = [found | {"rows": rows} for rows, found in sound]
    if not blocks and len(bags) > 1 and len({*faults.values()}) == 1 and faults[0] != NOT_FINITE:
        raise ValueError(f"{faults[0]}.")  # no bag's own fault, such as features of another kind
    names = next(iter(blocks), ())
    joined = {name: np.concatenate([own[name] for own in blocks]) for name in names}
    faulty, why = np.array(list(faults), int), np.array(list(faults.values()), str)
    np.savez(content := io.BytesIO(), faulty=faulty, why=why, **joined)  # type: ignore[arg-type]
    return content.getvalue()


def evidence_in(path: Path, bags: Bags) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the position, the instances' scores and the probabilities of each bag of a part."""
    with np.load(path) as part:
        if "rows" in part:
            rows = part["rows"]
            yield from zip(rows, bags[rows].split(part["evidence"]), part["proba"], strict=True)
