"""Regenerate the main table of a paper, resumably, beside its published figures.

    python benchmarks/papers.py valen --rows Lost --splits 1
    python benchmarks/papers.py elimipl --official DIR --columns ELIMIPL --jobs 4
    python benchmarks/papers.py rgmil --show

docs/papers.md gives the layout of the official files.
"""

import argparse
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import joblib
from lib import RESULTS
from lib.fitting import warm_up
from lib.paper_report import (
    Report,
    columns_of,
    estimator_for,
    find_data,
    results_file,
    stored_names,
)
from lib.paper_tables import TABLES
from lib.timing import hardware
from torch import nn

from skmipl._utils.messages import import_extra
from skmipl.model_selection import compare
from skmipl.model_selection._records import add_records, finished, key_of, read_records


def with_backbone(estimator, name):
    """Give label queries a ResNet's feature map, and the other methods its mean."""
    resnet = import_extra("transformers", "slides").ResNetModel.from_pretrained(name)
    pooling = [] if "head" in estimator.get_params() else [resnet.pooler, nn.Flatten()]
    encoder = nn.Sequential(resnet.embedder, *resnet.encoder.stages, *pooling)
    return estimator.set_params(encoder=encoder.train())


def fit_row(table, name, path, args):
    row = table.rows[name]
    source, folder = find_data(row, args.official)
    if source is None or not columns_of(table, name):
        return
    print(f"{name} ({source.origin}), from {folder}", file=sys.stderr)
    task = source.load(folder)
    for device, estimators in estimators_by_device(table, name, source, args).items():
        datasets = {stored_names(name, source, "", "")[1]: task}
        splits = task.splits[: args.splits]
        with noting_hardware(path, device), joblib.parallel_config("loky", initializer=warm_up):
            compare(estimators, datasets, splits, scoring=row.scoring, path=path, n_jobs=args.jobs)


def estimators_by_device(table, name, source, args):
    found = {}
    for column in columns_of(table, name):
        estimator, departure = estimator_for(table, name, column)
        if table.rows[name].needs_backbone:
            estimator = with_backbone(estimator, args.backbone)
        device = "cpu"
        if "device" in estimator.get_params():
            estimator.set_params(device=(device := args.device))
        found.setdefault(device, {})[stored_names(name, source, column, departure)[0]] = estimator
    return found


@contextmanager
def noting_hardware(path, device):
    """Write the hardware into the records that the block adds."""

    def note(records):
        for record in records:
            if key_of(record) not in earlier:
                record.setdefault("hardware", hardware(device))

    earlier = finished(read_records(path))
    try:
        yield
    finally:
        add_records(path, [], note)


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
    path, problems = results_file(args.paper, args.results), []

    if not args.show:
        warm_up()
        for name in table.rows:
            try:
                fit_row(table, name, path, args)
            except (ImportError, OSError, ValueError) as error:  # the other rows can still run
                problems.append(f"{name} was skipped: {error}")
                print(problems[-1], file=sys.stderr)

    print(Report(args.paper, table, args.results, args.official))
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
