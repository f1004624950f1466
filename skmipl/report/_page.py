"""The page, and the folder of evidence beside a large one."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import date
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps

from skmipl._utils.parallel import progress
from skmipl._utils.writing import write_whole
from skmipl.report._cases import Cases
from skmipl.report._evidence import Evidence

_IN_PAGE, _IN_PART = 10_000_000, 500_000  # characters of evidence
_BASES = {
    "measured": "measured against exact labels",
    "audited": "estimated from the labels, and corrected by an audit",
    "estimated": "estimated from labels that are not all certain",
}


def write_page(
    path: Path,
    cases: Cases,
    evidence: Evidence | None,
    n_pictures: int | None,
    content: dict[str, Any],
) -> None:
    """Write the evidence, and then the page, so that no page lacks its own."""
    folder, order = path.with_name(f"{path.stem}_files"), cases.order
    columns, places = _columns(cases), np.argsort(order)
    # The reader's choices are stored under this key, so another report needs another.
    identity = json.dumps([content["title"], cases.names, columns]).encode()
    key = hashlib.sha256(identity).hexdigest()[:16]
    columns["part"], in_page, beside, size = [None] * len(order), [], [], 0
    if evidence is not None:
        rows = order[cases.tested[order]][:n_pictures].tolist()
        wanted = {row: [column for column, _ in columns["chances"][row]] for row in rows}
        found = progress(evidence.describe(wanted), "Evidence", total=len(rows))
        for number, (own, text) in enumerate(_parts(places[rows].tolist(), found)):
            for place in own:
                columns["part"][order[place]] = number
            # The top of the queue stays in the page, which is then useful even if sent alone.
            if (size := size + len(text)) <= _IN_PAGE:
                in_page.append(text)
            else:
                beside.append(folder / f"{key}-{number}.js")
                write_whole(beside[-1], f"addEvidence({text});".encode())
    data = {
        "key": key,
        "folder": folder.name,
        "classes": cases.names,
        "words": asdict(cases.words),
        "isMultiLabel": cases.is_multi_label,
        "annotators": cases.annotators,
        "hasEvidence": evidence is not None,
        "limit": 1 if evidence is None else evidence.limit,
        "isSigned": evidence is not None and evidence.is_signed,
        "cells": {cell: places[rows].tolist() for cell, rows in content["cells"].items()},
        "columns": list(columns),
        "rows": [[values[row] for values in columns.values()] for row in order.tolist()],
    }
    today = date.today()
    page = _template().render(
        content,
        data=data,
        parts=in_page,
        words=cases.words,
        external=cases.external,
        date=f"{today.day} {today:%B %Y}",
        n_bags=len(order),
        n_groups=cases.groups is not None and cases.words.bag != "patient" and len({*cases.groups}),
        n_sites=cases.sites is not None and len({*cases.sites} - {""}),
        bases=_BASES,
    )
    write_whole(path, page.encode())
    for file in folder.glob("*.js"):  # those of the page that this one has replaced
        if re.fullmatch(r"[0-9a-f]{16}-\d+", file.stem) and file not in beside:
            file.unlink()


def _parts(places: list[int], found: Iterable[Any]) -> Iterator[tuple[list[int], str]]:
    """Join the evidence of some bags at a time, as JSON that may stand in a script element."""
    entries, size = {}, 0
    for place, evidence in zip(places, found, strict=True):
        entries[place] = f'"{place}":{htmlsafe_json_dumps(evidence, separators=(",", ":"))}'
        if (size := size + len(entries[place])) >= _IN_PART or place == places[-1]:
            yield list(entries), f"{{{','.join(entries.values())}}}"
            entries, size = {}, 0


def _columns(cases: Cases) -> dict[str, list[Any]]:
    """Return what the page knows of each example, with classes by their numbers."""
    proba, marked = np.nan_to_num(cases.proba), cases.given | cases.settled | cases.predicted
    ranked = np.argsort(-proba, axis=1, kind="stable")
    # Evidence for one class says little without that for its closest rival.
    np.put_along_axis(marked, ranked[:, :2], True, axis=1)
    marked &= cases.tested[:, None]
    columns = {
        "id": shown_ids(cases.ids),
        "given": _numbers(cases.given),
        "predicted": _numbers(cases.predicted),
        "settled": _numbers(cases.settled),
        "confidence": cases.confidence.round(4).tolist(),
        "expert": np.select([cases.audited, cases.verified], ["audited", "verified"], "").tolist(),
        "chances": [
            [[c, chances[c]] for c in order[shown[order]].tolist()]
            for order, shown, chances in zip(ranked, marked, proba.round(3).tolist(), strict=True)
        ],
    }
    if cases.groups is not None and cases.words.bag != "patient":
        columns["patient"] = shown_ids(cases.groups)
    if cases.sites is not None:
        columns["site"] = cases.sites.tolist()
    if cases.votes is not None:
        answers: list[dict[int, list[int]]] = [{} for _ in cases.ids]
        for row, annotator, said in cases.votes.tolist():
            answers[row].setdefault(annotator, []).append(said)
        columns["votes"] = [list(own.items()) for own in answers]
    return columns


def _numbers(matrix: np.ndarray) -> list[list[int]]:
    return [np.flatnonzero(row).tolist() for row in matrix]


def shown_ids(ids: np.ndarray) -> list[str]:
    """Return ids as text. Of absolute paths, only as much as tells them apart."""
    texts = list(map(str, ids.tolist()))
    paths = {t: PureWindowsPath(t).parts[1:] for t in texts if re.match(r"([A-Za-z]:)?[/\\]", t)}
    for depth in range(1, max(map(len, paths.values()), default=0) + 1):
        short = ["/".join(paths[text][-depth:]) if text in paths else text for text in texts]
        if len(set(short)) == len(set(texts)):
            return short
    return texts


def without_paths(text: str) -> str:
    """Keep only the last part of each absolute path, since the rest may name people."""
    quoted = r"""(?<=['"])(?:[A-Za-z]:)?[/\\][^'"]*[/\\]"""
    return re.sub(quoted + r"|(?<![^\s(])(?:[A-Za-z]:)?[/\\]\S*[/\\]", "", text)


@cache
def _template() -> Any:
    environment = Environment(
        loader=PackageLoader("skmipl.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["percent"] = lambda share: "n/a" if np.isnan(share) else f"{share:.0%}"
    environment.filters["count"] = lambda number: f"{number:,.0f}"
    return environment.get_template("report.html")
