"""Put tables into the manual, between the comments that name them."""

from lib import ROOT


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def page_of(name):
    """Return the page that has a place for this table."""
    for page in [*sorted(ROOT.glob("docs/*.md")), ROOT / "README.md"]:
        if f"<!-- table: {name} -->" in page.read_text(encoding="utf-8"):
            return page
    raise SystemExit(f"No page of the manual has a line <!-- table: {name} -->.")


def write_table(name, table):
    opening, closing, page = f"<!-- table: {name} -->\n", "<!-- end -->", page_of(name)
    before, _, rest = page.read_text(encoding="utf-8").partition(opening)
    after = rest.partition(closing)[2]
    page.write_text(f"{before}{opening}{table}\n{closing}{after}", encoding="utf-8")
