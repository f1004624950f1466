"""Put tables into the manual, between the comments that name them."""

from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def write_table(name, table, page=DOCS / "results.md"):
    opening, closing = f"<!-- table: {name} -->\n", "<!-- end -->"
    before, found, rest = page.read_text(encoding="utf-8").partition(opening)
    if not found:
        raise SystemExit(f"{page} has no line {opening.strip()}.")
    after = rest.partition(closing)[2]
    page.write_text(f"{before}{opening}{table}\n{closing}{after}", encoding="utf-8")
