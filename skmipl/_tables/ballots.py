"""From the cells of a table of votes, whatever its form, to the votes."""

import re
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skmipl._labels.doubts import warn_of_doubtful_classes
from skmipl._labels.parsing import is_blank, plain
from skmipl._labels.text import is_negative_code, respell_alike
from skmipl._labels.votes import Votes
from skmipl._tables.legend import LEFT_OUT, MISSING, Legend, whole
from skmipl._tables.sheet import as_text
from skmipl._utils.messages import name_items, option, shorten, warn
from skmipl.exceptions import DataWarning

Answer = dict[str, float]  # the confidence in each label


@dataclass(frozen=True)
class Ballots:
    """The filled cells. Each has the number of its task, its annotator and its content."""

    task: np.ndarray
    annotator: np.ndarray
    cell: np.ndarray
    tasks: np.ndarray
    annotators: np.ndarray
    contents: list[Any]
    is_long: bool
    is_named: bool = False
    is_text: bool = False  # whether the cells lost their types in a file

    @classmethod
    def wide(cls, cells: np.ndarray, tasks: Any, annotators: Any, **flags: bool) -> Self:
        """Take a row for each task and a column for each annotator."""
        task, annotator = np.nonzero(~pd.isna(cells))
        cell, contents = number_cells(cells[task, annotator])
        is_filled = ~np.array(list(map(is_blank, contents)), bool)[cell]
        task, annotator, cell = task[is_filled], annotator[is_filled], cell[is_filled]
        tasks, annotators = np.asarray(tasks), np.asarray(annotators)
        return cls(task, annotator, cell, tasks, annotators, contents, is_long=False, **flags)

    @classmethod
    def long(cls, task: np.ndarray, tasks: Any, who: Any, cells: Any, **flags: bool) -> Self:
        """Take a row for each vote. Rows with neither an annotator nor a vote are passed over."""
        cell, contents = number_cells(np.asarray(cells))
        is_unsigned = (who == "").to_numpy()
        if (lost := is_unsigned & ~np.array(list(map(is_blank, contents)))[cell]).any():
            raise ValueError(f"it has no annotator in {name_items('row', who.index[lost])}")
        codes, names = pd.factorize(who[~is_unsigned])
        annotator, annotators = sort_ids(codes, respell_alike(names))
        task, cell = task[~is_unsigned], cell[~is_unsigned]
        return cls(task, annotator, cell, tasks, annotators, contents, is_long=True, **flags)

    def only(self, rows: np.ndarray) -> Self:
        """Keep these tasks, in this order, and the annotators of a long table who saw any."""
        place = np.full(len(self.tasks) + 1, -1)  # the last serves the row -1, which has no votes
        place[rows] = np.arange(len(rows))
        kept = place[self.task] >= 0
        used, cell = np.unique(self.cell[kept], return_inverse=True)
        ballots = replace(
            self,
            task=place[self.task[kept]],
            annotator=self.annotator[kept],
            cell=cell,
            tasks=self.tasks[rows],
            contents=[self.contents[number] for number in used],
        )
        present, annotator = np.unique(ballots.annotator, return_inverse=True)
        changes: Any = {"annotator": annotator, "annotators": self.annotators[present]}
        return replace(ballots, **changes) if self.is_long else ballots

    def left_out(self, legend: Legend) -> np.ndarray:
        """Return the tasks whose every vote the codes leave out."""
        meanings = legend.read(self.contents)
        is_out = np.array([meaning == LEFT_OUT for meaning in meanings], bool)[self.cell]
        counts = np.array([isinstance(meaning, frozenset) for meaning in meanings], bool)[self.cell]
        return np.setdiff1d(self.task[is_out], self.task[counts])

    def count(
        self, legend: Legend, *, is_strict: bool = True, is_checked: bool = True, advice: str = ""
    ) -> Votes:
        """Read the cells. Doubtful labels are refused if ``is_strict``, and else draw a warning."""
        used, first = np.unique(self.cell, return_index=True)
        where = dict(zip(used.tolist(), self.tasks[self.task[first]].tolist(), strict=True))
        cells = [_unpack(content, where.get(n)) for n, content in enumerate(self.contents)]
        answers = self._interpret(cells, legend, where)
        labels = sorted({label for answer in answers for label in answer})
        if not labels:
            raise ValueError("votes holds no vote: every cell is blank or -1")
        kinds = {type(label) for cell in cells for label in cell if not is_blank(label)}
        is_declared = legend.classes is not None
        as_numbers = self.is_text or is_declared or kinds != {str}
        columns, classes = legend.settle([frozenset([label]) for label in labels], as_numbers)
        if kinds == {bool} and not is_declared:
            classes = classes == "True"
        column = dict(zip(labels, columns.argmax(axis=1), strict=True))
        shares = np.zeros((len(answers), len(classes)))
        for row, answer in zip(shares, answers, strict=True):
            np.add.at(row, [column[label] for label in answer], list(answer.values()))
        matrix = self._as_matrix(shares / shares.sum(axis=1, keepdims=True).clip(1e-300))
        votes = Votes(matrix, self.tasks, self.annotators, classes, self.is_named)
        if is_checked and not self.is_long:
            _refuse_counts(votes, is_declared)
            if not is_declared:
                _refuse_other_columns(votes, self.is_text, advice)
        if is_strict:
            legend.refuse_doubts(self._count_texts(cells))
        elif not is_declared:
            warn_of_doubtful_classes(classes.tolist(), "pass the separator= between the labels")
        return votes

    def _count_texts(self, cells: list[dict[Any, float]]) -> dict[str, int]:
        counts = pd.Series(np.bincount(self.cell, minlength=len(cells)))
        return counts.groupby([as_text(list(cell)) for cell in cells]).sum().to_dict()

    def _interpret(
        self, cells: list[dict[Any, float]], legend: Legend, where: dict[int, Any]
    ) -> list[Answer]:
        texts = list({as_text(label) for cell in cells for label in cell})
        meanings = dict(zip(texts, legend.read(texts), strict=True))
        answers: list[Answer] = [{} for _ in cells]
        for number in where:
            for label, confidence in cells[number].items():
                if isinstance(meaning := meanings[as_text(label)], frozenset):
                    answers[number] |= dict.fromkeys(meaning if confidence else (), confidence)
                elif meaning not in (MISSING, LEFT_OUT):
                    raise ValueError(f"{meaning}, as for example {where[number]!r}")
        if legend.classes is None:
            marks = {whole(text) for text in texts if meanings[text] == MISSING} - {""}
            if "-1" in marks and {whole(x) for answer in answers for x in answer} == {"1"}:
                raise ValueError(
                    "votes holds only 1 and -1, which means no vote. If -1 is a class, pass "
                    f"{option('classes', [-1, 1])}"
                )
            if marks := {mark for mark in marks if not is_negative_code(mark)}:
                warn(
                    f"votes has the {name_items('placeholder', sorted(marks))}, read as no answer. "
                    f"Pass {option('classes')} to say what the classes are.",
                    DataWarning,
                )
        return answers

    def _as_matrix(self, shares: np.ndarray) -> Any:
        n_annotators, n_classes = len(self.annotators), shares.shape[1]
        given = np.flatnonzero(shares.sum(axis=1)[self.cell])
        entries = sparse.csr_array(shares)[self.cell[given]].tocoo()
        task, annotator = self.task[given].astype(np.int64), self.annotator[given].astype(np.int64)
        # Someone who answers twice has not become two people.
        pair = pd.factorize(task * n_annotators + annotator)[0]
        places = task[entries.row], annotator[entries.row] * n_classes + entries.col
        values = entries.data / np.bincount(pair)[pair][entries.row]
        return sparse.csr_array((values, places), (len(self.tasks), n_annotators * n_classes))


def number_cells(cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return the number of each cell among the distinct ones, so that each is read only once."""
    try:
        codes, found = pd.factorize(cells, use_na_sentinel=False)
        return codes, found.tolist()
    except TypeError:  # sets, lists and dicts
        codes = pd.factorize(np.array(list(map(_spelling, cells)), object))[0]
        return codes, cells[np.unique(codes, return_index=True)[1]].tolist()


def _spelling(cell: Any) -> str:
    return repr(dict(cell.items()) if hasattr(cell, "items") else plain(cell))  # never abridged


def sort_ids(codes: np.ndarray, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Sort ids as people count, with s2 before s10, and renumber their uses."""
    are_numbers = all(re.fullmatch(r"0|[1-9]\d{0,17}", text) for text in texts)
    ids = sorted(set(texts), key=lambda t: (re.sub(r"\d+", lambda n: n[0].zfill(20), t), t))
    place = {text: number for number, text in enumerate(ids)}
    renumbered = np.array([place[text] for text in texts], np.intp)[codes]
    return renumbered, np.array(ids).astype(int if are_numbers else str)


def _unpack(cell: Any, example: Any) -> dict[Any, float]:
    """Return the labels in a cell with their confidences. Text may still hold several."""
    if not hasattr(cell, "items"):
        cell = plain(cell)
        is_collection = isinstance(cell, list | tuple | set | frozenset)
        labels = list(map(plain, cell)) if is_collection else [cell]
        if len(cell := dict.fromkeys(labels, 1.0)) < len(labels) and not isinstance(labels[0], str):
            raise ValueError(
                f"An answer for example {example} repeats a label. If its numbers are "
                "confidences, pass all of them as a NumPy array"
            )
    # Arrow and polars give every dict the keys of all.
    answer = {plain(label): plain(value) for label, value in cell.items() if value is not None}
    for label, value in answer.items():
        if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
            raise ValueError(
                f"Example {example} has the confidence {shorten(value)}; expected a number >= 0"
            )
        if isinstance(label, float) and not (label.is_integer() or np.isnan(label)):
            raise ValueError(
                f"votes has a fraction for example {example}. A vote is a label. Give weighted "
                "candidates to a classifier directly"
            )
    return answer


def _refuse_counts(votes: Votes, is_declared: bool) -> None:
    """Annotators tend to agree, but the columns of classes compete for the same votes."""
    row, annotator, label, _ = votes.entries()
    n_rows, n_columns = len(votes), len(votes.annotators)
    if votes.classes.dtype.kind not in "ib" or len(row) != n_rows * n_columns or n_rows < 6:
        return
    values = sparse.coo_array((votes.classes[label] * 1.0, (row, annotator))).toarray()
    is_binary, is_filled = np.isin(values, (0, 1)).all(), values.any(axis=1)
    has_no_empty_row, is_sparse = is_filled.all(), np.mean(values == 0) > 0.5
    if is_sparse and n_columns > 4 and not is_binary and is_filled.sum() >= 30:
        # Rows without votes would look like agreement.
        values, n_rows = values[is_filled], is_filled.sum()
    agreement = min(_agreement(values), _agreement(values != 0))
    if is_declared:
        are_classes = is_binary and has_no_empty_row and len(votes.classes) == n_columns > 2
    else:
        competes = agreement <= np.clip(1 - 4 * np.sqrt(2 / n_rows), 0, 0.7)  # beyond chance
        # If 0 were so common a class, all annotators would sometimes agree on it.
        is_common = n_rows >= 30 and n_columns > 2 and (is_binary or is_sparse)
        lacks_zeros = is_common and has_no_empty_row and agreement < 1.2
        are_classes = values.min() >= 0 and (competes or lacks_zeros)
    if are_classes:
        raise ValueError(
            "The columns of votes seem to be classes, with counts of votes or a candidate matrix, "
            "and not annotators. Divide each row by its largest value, and give that to a "
            f"classifier directly. If they are annotators, pass their {option('classes')}"
        )


def _agreement(values: np.ndarray) -> float:
    """Return 1 for independent columns, more if they rise together, and 0 if their sum is fixed."""
    spread = values.var(axis=0).sum()
    return values.sum(axis=1).var() / spread if spread else np.inf


def _refuse_other_columns(votes: Votes, is_file: bool, advice: str) -> None:
    """Keep ids, notes or a patient's sex from becoming an annotator with classes of its own."""
    entries = pd.DataFrame(dict(zip(["task", "who", "label"], votes.entries(), strict=False)))
    entries["is_own"] = entries.groupby("label").who.transform("nunique") == 1
    entries["agrees"] = entries.groupby(["task", "label"]).who.transform("size") > 1
    answers = entries.groupby("who").agg(n=("task", "size"), agreed=("agrees", "mean"))
    labels = entries.drop_duplicates(["who", "label"]).groupby("who").is_own.agg(["size", "mean"])
    n_rows, is_full = len(votes), answers.n == len(votes)
    if len(answers) == 1:
        is_odd = is_full & (labels["size"] == n_rows) & (n_rows >= 10)
    else:
        are_ids = is_full & (labels["mean"] > 0.5) & (answers.agreed < 0.25)
        are_notes = (labels["mean"] == 1) & is_file
        is_odd = (are_ids | are_notes) & (n_rows >= 6)
    if is_odd.any() or _is_long(entries, n_rows):
        odd = answers.index[is_odd] if is_odd.any() else [0, 1]
        raise ValueError(
            f"The {name_items('column', votes.annotators[odd])} of votes may hold ids or notes, "
            f"and not the labels of an annotator. Leave such columns out{advice}. A long table "
            "needs the columns task, worker and label. If all values are classes, list them in "
            f"{option('classes')}"
        )


def _is_long(entries: pd.DataFrame, n_rows: int) -> bool:
    """Tell whether the first two of three columns of small numbers count tasks and workers."""
    if n_rows < 9 or len(entries) != 3 * n_rows or entries.who.max() != 2:
        return False
    task, worker = (entries.label[entries.who == column].to_numpy() for column in (0, 1))
    if not len(task) == len(worker) == n_rows:
        return False
    is_grid = len(set(task)) * len(set(worker)) <= 2 * n_rows  # few votes would be unique by chance
    return is_grid and len(set(zip(task, worker, strict=True))) == n_rows
