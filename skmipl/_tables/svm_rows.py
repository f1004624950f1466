"""Rows of ``instance:bag:label index:value ...``, as the MI-SVM benchmarks are written."""

import io
import re
from typing import Any

import pandas as pd
from sklearn.datasets import load_svmlight_file

from skmipl._utils.files import check_size, reporting_damage
from skmipl._utils.messages import name_items

_ROW = re.compile(rb"\s*\d+:([^\s:,;]+):([^\s:,;]+)((?:\s+\d+:[^\s:,;]+)*+)\s*")


def are_svm_rows(lines: list[str]) -> bool:
    """Tell whether one of a file's first lines is such a row, with a feature."""
    return any((row := _ROW.fullmatch(line.encode())) and row[3] for line in lines)


def read_svm_rows(content: bytes, max_bytes: float) -> Any:
    """Return a DataFrame of bag, label and features, which are named by their indices."""
    numbered = enumerate(content.splitlines(), 1)
    lines = {n: text for n, line in numbered if (text := line.partition(b"#")[0].strip())}
    n_rows, width = len(lines), 0
    if sizes := re.fullmatch(rb"(\d+)\s+(\d+)", lines[min(lines)]):
        n_rows, width = map(int, sizes.groups())
        del lines[min(lines)]
    rows = {n: row for n, line in lines.items() if (row := _ROW.fullmatch(line))}
    if faulty := sorted(lines.keys() - rows.keys()):
        raise ValueError(f"expected instance:bag:label index:value in {name_items('row', faulty)}")
    if len(rows) != n_rows:
        raise ValueError(f"it declares {n_rows} rows of index:value, and holds {len(rows)}")
    with reporting_damage("its index:value pairs are malformed"):
        pairs = io.BytesIO(b"\n".join(b"0" + row[3] for row in rows.values()))
        features = load_svmlight_file(pairs, zero_based=True)[0]
    first = int(0 not in features.indices)
    features.resize(n_rows, max(features.shape[1], first + width))
    check_size(8 * n_rows * features.shape[1], max_bytes)
    table = pd.DataFrame(features.toarray(), list(rows)).iloc[:, first:]
    table.insert(0, "bag", [row[1].decode() for row in rows.values()])
    table.insert(1, "label", [row[2].decode().removeprefix("+") for row in rows.values()])
    return table
