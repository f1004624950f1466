"""The stored fits of a paper's table, beside its published figures."""

import json
import textwrap
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from lib import RESULTS
from lib.methods import make_estimator
from lib.pages import markdown_table
from lib.paper_tables import Table
from skmipl import MIPLGP
from skmipl.model_selection import Comparison
from skmipl.model_selection._records import read_records

FIGURES = json.loads(Path(__file__).with_name("paper_figures.json").read_text(encoding="utf-8"))
COLUMNS_AT_ONCE = 3  # more would not fit a screen
SPARSE = {"n_inducing": 1200, "batch_size": 600}
FEWEST_TO_TEST = 3  # splits
NOT_RUN, NOT_HAD = "not run", "cannot be had"
LEGEND = (
    "A cell holds our mean ± standard deviation (splits done, data), and then the published "
    'figure in square brackets. "[no figure]" means that we have seen none. "defaults" marks a '
    f'method that has no published settings for those data. "{NOT_RUN}" can be run on public '
    f'data, while "{NOT_HAD}" needs files that only their authors give out.'
)


def estimator_for(table, row, column):
    """Return the estimator of a cell, and how it departs from the published one, if it does."""
    method = table.columns[column]
    if method.published:
        try:
            estimator = make_estimator(method.published, table.rows, (), row)
        except ValueError as error:
            if "dataset" not in str(error):  # only an unknown data set is a reason to fall back
                raise
        else:
            if isinstance(estimator, MIPLGP):
                # Birdsong's segments lie hundreds of length scales apart, beyond any such point.
                estimator.set_params(**SPARSE, standardize=row.startswith("Birdsong"))
                return estimator, f"{estimator.n_inducing} inducing points"
            return estimator, ""
    return make_estimator(method.defaults, table.rows, (), row), "defaults"


def stored_names(row, source, column, departure):
    """Name a cell in the file, so that fits on other data or settings are never mixed."""
    return f"{column} ({departure})" if departure else column, f"{row} ({source.origin})"


def columns_of(table, row):
    return [name for name, column in table.columns.items() if fnmatchcase(row, column.rows)]


def results_file(paper, folder=RESULTS):
    return folder / f"paper-{paper}.jsonl"


def find_data(row, official):
    """Return the best source whose files are there, and its folder."""
    found = ((source, source.find(official)) for source in row.sources)
    return next((pair for pair in found if pair[1]), (None, None))


@dataclass
class Report:
    paper: str
    table: Table
    results: Path = RESULTS
    official: Path | None = None

    def __post_init__(self):
        self.stored = {}
        for record in read_records(results_file(self.paper, self.results)).values():
            self.stored.setdefault((record["estimator"], record["dataset"]), []).append(record)

    def fits(self, row, column):
        """Yield each source on which a cell was fitted, its departure and its records."""
        for source in self.table.rows[row].sources:
            if not any(dataset.startswith(row) for _, dataset in self.stored):
                continue
            departure = estimator_for(self.table, row, column)[1]
            if records := self.stored.get(stored_names(row, source, column, departure)):
                yield source, departure, records

    def score(self, row, records, spread=True):
        scale, digits = (100, 2) if self.table.rows[row].percent else (1, 3)
        scores = [scale * r["scores"]["score"] for r in records if not r["error"]]
        if not scores:
            return "failed"
        shown = [np.mean(scores), np.std(scores)][: 1 + (spread and len(scores) > 1)]
        return "±".join(f"{number:.{digits}f}" for number in shown)

    def absence(self, row):
        sources = self.table.rows[row].sources
        return NOT_RUN if any(s.public or s.find(self.official) for s in sources) else NOT_HAD

    def published(self, row, column):
        """Look a cell up. A pattern stands for sets of which only the range is known."""
        figures = FIGURES[self.paper].items()
        of_row = next((cells for pattern, cells in figures if fnmatchcase(row, pattern)), {})
        return of_row.get(column, "no figure")

    def cell(self, row, column):
        results = []
        for source, departure, records in self.fits(row, column):
            failed = sum(bool(record["error"]) for record in records)
            done = f"{len(records) - failed}/{self.table.n_splits}"
            facts = filter(None, [done, source.origin, departure, failed and f"{failed} failed"])
            results.append(f"{self.score(row, records)} ({', '.join(facts)})")
        return f"{'; '.join(results) or self.absence(row)} [{self.published(row, column)}]"

    def win_tie_loss(self, rival):
        """Count over the sets on which the rival and the reference share enough splits."""
        reference, paired = self.table.reference, []
        for row in self.table.rows:
            of_rival = {source.origin: records for source, _, records in self.fits(row, rival)}
            for source, _, records in self.fits(row, reference):
                sides = {reference: records, rival: of_rival.get(source.origin, [])}
                done = ({r["split"] for r in side if not r["error"]} for side in sides.values())
                if len(shared := set.intersection(*done)) >= FEWEST_TO_TEST:
                    for name, side in sides.items():
                        paired += [r | {"estimator": name} for r in side if r["split"] in shared]
        return Comparison(paired).win_tie_loss(reference)[rival] if paired else None

    def wins(self):
        if self.table.reference not in self.table.columns:
            return []
        rivals = [name for name in self.table.columns if name != self.table.reference]
        counts = [[name, *map(str, found)] for name in rivals if (found := self.win_tie_loss(name))]
        heading = (
            "By the paper's paired t-test at 5 %, on the sets with at least "
            f"{FEWEST_TO_TEST} splits in common:"
        )
        header = [f"{self.table.reference} against", "Wins", "Ties", "Losses"]
        return [heading, aligned([header, *counts])] if counts else []

    def hardware(self):
        records = (record for cell in self.stored.values() for record in cell)
        names = sorted({record["hardware"] for record in records if "hardware" in record})
        return [f"Fitted on: {'; '.join(names)}."] if names else []

    def __str__(self):
        table, blocks = self.table, []
        for pattern in dict.fromkeys(column.rows for column in table.columns.values()):
            names = [name for name, column in table.columns.items() if column.rows == pattern]
            rows = [row for row in table.rows if fnmatchcase(row, pattern)]
            for start in range(0, len(names) if rows else 0, COLUMNS_AT_ONCE):
                columns = names[start : start + COLUMNS_AT_ONCE]
                lines = [[row, *(self.cell(row, column) for column in columns)] for row in rows]
                blocks.append(aligned([["", *columns], *lines]))
        notes = [textwrap.fill(note, 100) for note in [LEGEND, *table.notes, *self.hardware()]]
        wanted = missing_files(table, self.official)
        return "\n\n".join([f"# {table.title}", *blocks, *self.wins(), *notes, *wanted])


def missing_files(table, official):
    """List what the rows lack, in one line for rows that want the same files."""
    lacking = {}
    for name, row in table.rows.items():
        source = find_data(row, official)[0]
        if source is None:
            wanted = "; or else ".join(each.wanted(official) for each in row.sources)
            lacking.setdefault(("To run", wanted), []).append(name)
        elif source is not row.sources[0]:
            wanted = row.sources[0].wanted(official)
            lacking.setdefault(("For the official", wanted), []).append(name)
    lines = [f"- {what} {', '.join(rows)}: {wanted}" for (what, wanted), rows in lacking.items()]
    heading = "Files wanted:" if official else "Files wanted, in a folder given as --official DIR:"
    return ["\n".join([heading, "", *lines])] if lines else []


def aligned(lines):
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    header, *rows = (list(map(str.ljust, line, widths)) for line in lines)
    top, _, *body = markdown_table(header, rows).splitlines()
    return "\n".join([top, "|".join(["", *("-" * (width + 2) for width in widths), ""]), *body])
