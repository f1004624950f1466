"""Put tables into docs/results.md, between the comments that name them."""

from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "results.md"


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def write_table(name, table):
    opening, closing = f"<!-- table: {name} -->\n", "<!-- end -->"
    before, found, rest = PAGE.read_text(encoding="utf-8").partition(opening)
    if not found:
        raise SystemExit(f"{PAGE} has no line {opening.strip()}.")
    after = rest.partition(closing)[2]
    PAGE.write_text(f"{before}{opening}{table}\n{closing}{after}", encoding="utf-8")
