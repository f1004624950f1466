"""Regenerate the main table of a paper, resumably, beside its published figures.

    python benchmarks/papers.py valen --rows Lost --splits 1
    python benchmarks/papers.py elimipl --official DIR --columns ELIMIPL --jobs 4
    python benchmarks/papers.py rgmil --show

docs/papers.md gives the layout of the official files.
"""

import argparse
import json
import sys
import textwrap
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import joblib
from lib import RESULTS, ROOT
from lib.fitting import warm_up
from lib.methods import make_estimator
from lib.pages import markdown_table
from lib.paper_tables import TABLES
from torch import nn

from skmipl._utils.messages import import_extra
from skmipl.model_selection import Comparison, compare
from skmipl.model_selection._records import read_records

FIGURES = ROOT / "benchmarks" / "lib" / "paper_figures.json"
COLUMNS_AT_ONCE = 3  # more would not fit a screen
LEGEND = (
    "A cell holds our mean ± standard deviation (splits done, data), and then the published "
    'figure in square brackets. "[no figure]" means that we have seen none. "defaults" marks a '
    "method that has no published settings for those data, and runs with our defaults."
)


def estimator_for(table, row, column):
    """Return the estimator of a cell, and whether it had to fall back on the defaults."""
    method = table.columns[column]
    if method.published:
        try:
            return make_estimator(method.published, table.rows, (), row), False
        except ValueError as error:
            if "dataset" not in str(error):  # only an unknown data set is a reason to fall back
                raise
    return make_estimator(method.defaults, table.rows, (), row), True


def with_backbone(estimator, name):
    """Give label queries a ResNet's feature map, and the other methods its mean."""
    resnet = import_extra("transformers", "slides").ResNetModel.from_pretrained(name)
    pooling = [] if "head" in estimator.get_params() else [resnet.pooler, nn.Flatten()]
    encoder = nn.Sequential(resnet.embedder, *resnet.encoder.stages, *pooling)
    return estimator.set_params(encoder=encoder.train())


def stored_names(row, source, column, by_default):
    """Name a cell in the file, so that fits on other data or settings are never mixed."""
    return f"{column} (defaults)" if by_default else column, f"{row} ({source.origin})"


def find_data(row, official):
    """Return the best source whose files are there, and its folder."""
    found = ((source, source.find(official)) for source in row.sources)
    return next((pair for pair in found if pair[1]), (None, None))


def fit_row(table, name, path, args):
    row = table.rows[name]
    source, folder = find_data(row, args.official)
    if source is None:
        return
    print(f"{name} ({source.origin}), from {folder}", file=sys.stderr)
    task, estimators = source.load(folder), {}
    for column in table.columns:
        estimator, by_default = estimator_for(table, name, column)
        if row.needs_backbone:
            estimator = with_backbone(estimator, args.backbone)
        if "device" in estimator.get_params():
            estimator.set_params(device=args.device)
        title, dataset = stored_names(name, source, column, by_default)
        estimators[title] = estimator
    splits = task.splits[: args.splits]
    with joblib.parallel_config("loky", initializer=warm_up):
        compare(
            estimators, {dataset: task}, splits, scoring=row.scoring, path=path, n_jobs=args.jobs
        )


def our_result(table, name, column, summaries, official):
    row, by_default = table.rows[name], estimator_for(table, name, column)[1]
    scale, digits = (100, 2) if row.percent else (1, 3)
    results = []
    for source in row.sources:
        summary = summaries.get(stored_names(name, source, column, by_default))
        if not summary:
            continue
        done, failed = summary["n_splits"], summary["n_failed"]
        score = f"{scale * summary['mean']:.{digits}f}" if done else "failed"
        score += f"±{scale * summary['std']:.{digits}f}" if done > 1 else ""
        facts = [f"{done}/{table.n_splits}", source.origin]
        facts += ["defaults"] * by_default + [f"{failed} failed"] * bool(failed)
        results.append(f"{score} ({', '.join(facts)})")
    if not results and find_data(row, official)[0] is None:
        return "no data"
    return "; ".join(results) or "not run" + " (defaults)" * by_default


def published_figure(figures, row, column):
    """Look a cell up. A pattern stands for sets of which only the range is known."""
    of_row = next((cells for pattern, cells in figures.items() if fnmatchcase(row, pattern)), {})
    return of_row.get(column, "no figure")


def missing_files(table, official):
    """List what the rows lack, in one line for rows that want the same files."""
    lacking = {}
    for name, row in table.rows.items():
        source = find_data(row, official)[0]
        if source is None:
            wanted = "; or else ".join(each.wanted(official) for each in row.sources)
            lacking.setdefault(("No data for", wanted), []).append(name)
        elif source is not row.sources[0]:
            wanted = row.sources[0].wanted(official)
            lacking.setdefault(("No official files for", wanted), []).append(name)
    lines = [f"- {what} {', '.join(rows)}: {wanted}" for (what, wanted), rows in lacking.items()]
    heading = "Files wanted:" if official else "Files wanted, in a folder given as --official DIR:"
    return ["\n".join([heading, "", *lines])] if lines else []


def report(table, figures, records, official):
    summaries = {
        (summary["estimator"], summary["dataset"]): summary
        for summary in Comparison(records).summary()
        if summary["n_splits"] or summary["n_failed"]
    }

    def cell(row, column):
        ours = our_result(table, row, column, summaries, official)
        return f"{ours} [{published_figure(figures, row, column)}]"

    names, blocks = list(table.columns), []
    for start in range(0, len(names), COLUMNS_AT_ONCE):
        columns = names[start : start + COLUMNS_AT_ONCE]
        lines = [[row, *(cell(row, column) for column in columns)] for row in table.rows]
        blocks.append(aligned([["", *columns], *lines]))
    notes = [textwrap.fill(note, 100) for note in [LEGEND, *table.notes]]
    return "\n\n".join([f"# {table.title}", *blocks, *notes, *missing_files(table, official)])


def aligned(lines):
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    header, *rows = (list(map(str.ljust, line, widths)) for line in lines)
    top, _, *body = markdown_table(header, rows).splitlines()
    return "\n".join([top, "|".join(["", *("-" * (width + 2) for width in widths), ""]), *body])


def choose(available, requests, parser):
    """Keep what each request names, or else all whose names begin with it, whatever the case."""
    chosen = set()
    for request in requests or available:
        exact = [name for name in available if name.lower() == request.lower()]
        matches = exact or [name for name in available if name.lower().startswith(request.lower())]
        if not matches:
            parser.error(f"nothing is named {request!r}. Choose from: {'; '.join(available)}")
        chosen.update(matches)
    return {name: value for name, value in available.items() if name in chosen}


def make_parser():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("paper", choices=TABLES)
    add("--official", type=Path, metavar="DIR", help="a folder of official files")
    add("--rows", nargs="+", metavar="NAME", help="data sets, by name or its beginning")
    add("--columns", nargs="+", metavar="NAME", help="methods, by name or its beginning")
    add("--splits", type=int, metavar="N", help="fit only the first N splits")
    add("--jobs", type=int, default=1, help="the number of fits at once")
    add("--device", default="cpu", help="where to train, such as cuda")
    add("--backbone", default="microsoft/resnet-50", help="the ResNet for MIME's image sets")
    add("--results", type=Path, default=RESULTS, metavar="DIR", help="where the fits are kept")
    add("--show", action="store_true", help="print the stored fits, and fit nothing")
    return parser


def main(arguments=None):
    parser = make_parser()
    args = parser.parse_args(arguments)
    if args.official and not args.official.is_dir():
        parser.error(f"--official {args.official} is not a folder")
    if args.splits is not None and args.splits < 1:
        parser.error("--splits must be at least 1")
    table = TABLES[args.paper]()
    rows, columns = (
        choose(table.rows, args.rows, parser),
        choose(table.columns, args.columns, parser),
    )
    table = replace(table, rows=rows, columns=columns)
    path, problems = args.results / f"paper-{args.paper}.jsonl", []

    if not args.show:
        warm_up()
        for name in table.rows:
            try:
                fit_row(table, name, path, args)
            except (ImportError, OSError, ValueError) as error:  # the other rows can still run
                problems.append(f"{name} was skipped: {error}")
                print(problems[-1], file=sys.stderr)

    figures = json.loads(FIGURES.read_text(encoding="utf-8"))[args.paper]
    print(report(table, figures, read_records(path).values(), args.official))
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
