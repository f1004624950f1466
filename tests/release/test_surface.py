import json
import runpy
from pathlib import Path

import pytest

TOOL = runpy.run_path(str(Path(__file__).with_name("surface.py")))


def test_the_released_surface_still_stands_and_additions_are_recorded():
    released, present = json.loads(TOOL["SNAPSHOT"].read_text()), TOOL["surface"]()
    assert not TOOL["breaks"](released, present)
    assert present == released, "If this is meant to be public, run tests/release/surface.py."


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        ("X y=None *a=1 *b=2", False),
        ("X y=None a=1", False),
        ("X y=None", True),
        ("X y=None *a=2", True),
        ("X z=0 y=None *a=1", True),
        ("X *y=None *a=1", True),
        ("X y=None *a=1 *b", True),
        (None, True),
    ],
)
def test_what_counts_as_a_break(new, is_break):
    present = {} if new is None else {"f": new}
    assert bool(TOOL["breaks"]({"f": "X y=None *a=1"}, present)) == is_break
