"""Put the fits that papers.py has stored into the manual. It fits nothing."""

from collections import Counter
from functools import cache

from lib import paper_tables
from lib.methods import REDUCED
from lib.pages import markdown_table
from lib.paper_report import NOT_HAD, NOT_RUN, Report, columns_of

SETS = ["MNIST", "FMNIST", "Birdsong", "SIVAL"]


@cache
def report(paper="elimipl"):
    return Report(paper, paper_tables.TABLES[paper]())


def rebuilt(row, column):
    fits = report().fits(row, column)
    return next((records for source, _, records in fits if source.origin != "official"), [])


def cell(row, column, spread=True):
    records, figure = rebuilt(row, column), report().published(row, column)
    ours = f"{report().score(row, records, spread)} ({len(records)})" if records else NOT_RUN
    theirs = f" [{figure if spread else figure.partition('±')[0]}]"
    return ours.removeprefix("0").replace("±0", "±") + theirs * (figure != "no figure")


def methods():
    columns = ["ELIMIPL", "DEMIPL", "MIPLGP"]
    names = [f"{name} r={r}" for name in SETS for r in (1, 2, 3)]
    rows = [[name, *(cell(name, column) for column in columns)] for name in names]
    return markdown_table(["", *columns], rows)


def reduced():
    def by_r(name, column):
        return "<br>".join(cell(f"{name} r={r}", column, spread=False) for r in (1, 2, 3))

    rows = [[column, *(by_r(name, column) for name in SETS)] for column in REDUCED]
    return markdown_table(["r = 1, 2 and 3", *SETS], rows)


def wins():
    rows = []
    for name, rivals in {"DEMIPL": ["DEMIPL"], "MIPLGP": ["MIPLGP"], "Reduced": REDUCED}.items():
        counts = list(filter(None, map(report().win_tie_loss, rivals)))
        title = "The methods on reduced bags" if name == "Reduced" else name
        totals = " / ".join(str(sum(column)) for column in zip(*counts, strict=True))
        rows.append([title, totals or "too few splits"])
    return markdown_table(["ELIMIPL against", "Wins / ties / losses"], rows)


def ablations():
    rows = [
        [column, *(cell(f"Birdsong r={r}", column) for r in (1, 2, 3))]
        for column in ["ELIMIPL", *paper_tables.ABLATIONS]
    ]
    return markdown_table(["Birdsong", "r = 1", "r = 2", "r = 3"], rows)


def progress():
    rows = []
    for paper in paper_tables.TABLES:
        made, table = report(paper), report(paper).table
        cells = [(row, column) for row in table.rows for column in columns_of(table, row)]
        states = Counter("run" if any(made.fits(*c)) else made.absence(c[0]) for c in cells)
        n_fits = sum(map(len, made.stored.values()))
        rows.append([f"`{paper}`", states["run"], n_fits, states[NOT_RUN], states[NOT_HAD]])
    return markdown_table(["Paper", "Cells run", "Fits", "Not run", "Cannot be had"], rows)


TABLES = {
    "paper-methods": methods,
    "paper-reduced": reduced,
    "paper-wins": wins,
    "paper-ablations": ablations,
    "paper-progress": progress,
}
