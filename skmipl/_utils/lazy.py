"""Keep a package quick to import, though some of its names need torch."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def publish_lazily(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return ``__getattr__`` and ``__dir__`` for a package whose ``_with_torch`` loads on demand.

    As with ``publish``, the package becomes the module of its classes.
    """
    namespace = vars(sys.modules[package])

    def adopt(names: dict[str, Any]) -> None:
        for name in names.keys() & namespace["__all__"]:
            if isinstance(namespace.setdefault(name, names[name]), type):
                names[name].__module__ = package

    def find(name: str) -> Any:
        if name not in namespace["__all__"]:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        adopt(vars(import_module(f"{package}._with_torch")))
        return namespace[name]

    adopt(namespace)
    return find, lambda: sorted({*namespace, *namespace["__all__"]})
