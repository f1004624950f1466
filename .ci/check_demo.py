"""Check the picture and the report that `make demo` leaves."""

import re
from pathlib import Path

import numpy as np
from PIL import Image

red, green, _ = np.asarray(Image.open("attention.png").convert("RGB"), int).T
assert np.mean(red - green > 60) > 0.005, "no digit is marked as evidence"

page = Path("report.html").read_text(encoding="utf-8")
summary = re.sub(r"<[^>]+>", " ", page.partition("<section")[2].partition("</section>")[0])
assert int(re.search(r"(\d+) ?%", summary)[1]) >= 80, summary
assert "data:image" in page, "the report shows no evidence"
