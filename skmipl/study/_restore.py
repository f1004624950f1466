"""Rebuild from a skops file the few kinds of object that a fit stores, and nothing else.

skops itself also trusts all of scikit-learn, and imports all of it and torch to list the names.
"""

import io
import json
import re
import zipfile
from importlib import import_module
from typing import Any

import numpy as np

import skmipl

_SEQUENCES = {"ListNode": list, "TupleNode": tuple}
_KEYS = {"int": int, "str": str}


class ForeignTypeError(TypeError):
    """The file holds an object of the type that this error names."""


def restore(content: bytes) -> Any:
    """Return plain containers, numbers, text, arrays and our own classifiers."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return _build(json.loads(archive.read("schema.json")), archive)


def _build(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    loader, module, name = node["__loader__"], node["__module__"], node["__class__"]
    match loader, module, name:
        case "JsonNode", _, _:
            return json.loads(node["content"])
        case "ListNode" | "TupleNode", "builtins", _:
            return _SEQUENCES[loader](_build(item, archive) for item in node["content"])
        case "DictNode", "builtins", _:
            keys = (_KEYS.get(kind["__class__"], str) for kind in node["key_types"]["content"])
            items = zip(keys, node["content"].items(), strict=True)
            return {kind(key): _build(item, archive) for kind, (key, item) in items}
        case "NdArrayNode", "numpy", _ if node["type"] == "numpy":
            array = np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
            return array if name == "ndarray" else array[()]
        case "NdArrayNode", "numpy", _:  # of objects, such as the names of columns
            return np.array([_build(item, archive) for item in node["content"]], object)
        case "ObjectNode", _, _ if _is_model(module, name):
            model = object.__new__(getattr(import_module(module), name))
            model.__setstate__(_build(node["content"], archive))
            return model
    raise ForeignTypeError(f"{module}.{name}")


def _is_model(module: str, name: str) -> bool:
    """Leave out our transformers, some of which load an encoder by its name."""
    is_ours = name in skmipl.__all__ and re.fullmatch(r"skmipl\.[a-z]+", module) is not None
    return is_ours and (name.endswith("Classifier") or name in ("MIPLGP", "NoveltyDetector"))
