"""Put tables into the manual, between the comments that name them."""

import argparse
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def page_of(name):
    """Return the page of results that has a place for this table."""
    for page in sorted(DOCS.glob("results*.md")):
        if f"<!-- table: {name} -->" in page.read_text(encoding="utf-8"):
            return page
    raise SystemExit(f"No page of results has a line <!-- table: {name} -->.")


def write_table(name, table, page=None):
    opening, closing, page = f"<!-- table: {name} -->\n", "<!-- end -->", page or page_of(name)
    before, found, rest = page.read_text(encoding="utf-8").partition(opening)
    if not found:
        raise SystemExit(f"{page} has no line {opening.strip()}.")
    after = rest.partition(closing)[2]
    page.write_text(f"{before}{opening}{table}\n{closing}{after}", encoding="utf-8")


def measure(measurements, description):
    """Run the measurements named on the command line, or all, and write their tables."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(measurements))
    names = parser.parse_args().names or measurements
    if unknown := set(names) - set(measurements):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    for name in names:
        print(table := measurements[name](), flush=True)
        write_table(name, table)
