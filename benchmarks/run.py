"""Run benchmark suites, and write their tables into the manual. Without arguments, list them.

    python benchmarks/run.py speed --tables overhead
    python benchmarks/run.py elimipl --jobs 2
    python benchmarks/run.py --estimators "ELIMIPLClassifier(mu=0)" --tasks "SIVAL6 r=2" --seed 1

An estimator is a Python expression over the names of skmipl and of any --imports. In it,
`paper` holds the task's arguments for from_paper.
"""

import argparse
import ast
import textwrap
from importlib import import_module
from pathlib import Path

from lib import RESULTS
from lib.fitting import Suite, run, table
from lib.pages import write_table
from lib.timing import one_thread
from suites.accuracy import SUITES

FILES = {
    file.stem: file
    for file in sorted(Path(__file__).with_name("suites").glob("[!_]*.py"))
    if file.stem != "accuracy"
}


def listing():
    """Describe the suites without importing them, as some need further packages."""
    lines = ["Suites:"]
    for name, file in FILES.items():
        summary = ast.get_docstring(ast.parse(file.read_bytes())).splitlines()[0]
        lines.append(f"  {name:20}{summary}")
    names = textwrap.wrap(", ".join(SUITES), 98, break_on_hyphens=False)
    heading = "Suites of accuracy, which are defined in suites/accuracy.py and resume:"
    return "\n".join([*lines, "", heading, *(f"  {line}" for line in names)])


def measure(name, wanted):
    tables = import_module(f"suites.{name}").TABLES
    if unknown := set(wanted or ()) - set(tables):
        raise SystemExit(f"{name} has no table {min(unknown)}. Choose from: {', '.join(tables)}")
    one_thread()
    for title in wanted or tables:
        print(text := tables[title](), flush=True)
        write_table(title, text)


def compare_estimators(name, args):
    suite, reported = SUITES[name], args.seed == 0
    path = RESULTS / f"{name}.jsonl" if reported else None
    print(result := run(suite, path, suite.seed or args.seed, args.imports, args.jobs))
    if reported:
        write_table(name, (suite.table or table)(result))
        for suffix, further in suite.further_tables.items():
            write_table(f"{name}-{suffix}", further(result))


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing(), formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE")
    add("--tables", nargs="+", metavar="NAME", help="only these tables of the suite")
    add("--estimators", nargs="+", help="expressions to run instead of a suite")
    add("--tasks", nargs="+", default=SUITES["elimipl"].tasks, help="for --estimators")
    add("--splits", type=int, default=5, help="for --estimators")
    add("--path", help="where to keep the results of --estimators, to resume")
    add("--imports", nargs="+", default=[], metavar="MODULE")
    add("--seed", type=int, default=0, help="0 for reports, 1 for development")
    add("--jobs", type=int, default=1, help="the number of fits at once")
    args = parser.parse_args(arguments)
    if unknown := set(args.suites) - {*FILES, *SUITES}:
        parser.error(f"there is no suite {min(unknown)}.\n\n{listing()}")
    if args.suites and args.estimators:
        parser.error("give either suites or --estimators")

    if args.estimators:
        suite = Suite({e: e for e in args.estimators}, args.tasks, args.splits)
        print(run(suite, args.path, args.seed, args.imports, args.jobs))
    elif not args.suites:
        print(listing())
    for name in args.suites:
        if name in FILES:
            measure(name, args.tables)
        else:
            compare_estimators(name, args)


if __name__ == "__main__":
    main()
