"""How a class declares its parameters and its public name."""

import dataclasses
import inspect
import re
import sys
import textwrap
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)

_INHERITED = re.compile(r"^\{inherited (parameters|attributes)\}$", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+) : .*(?:\n+ +.*)*", re.MULTILINE)


@dataclass_transform(eq_default=False, kw_only_default=True)
def parameters(cls: _Class) -> _Class:
    """Make the annotated class attributes, inherited ones included, constructor parameters.

    The constructor only stores its keyword arguments, as scikit-learn requires. In the
    docstring, the lines ``{inherited parameters}`` and ``{inherited attributes}`` stand for
    the entries of the base classes, shown with the defaults of this class. What a base lists under
    "Other Parameters" is optional: a class gets it, with its entry, by declaring it.

    Parameters
    ----------
    cls : type
        The class to decorate. Annotating an inherited parameter changes its default.

    Returns
    -------
    type
        The same class.

    Examples
    --------
    >>> from skmipl import ELIMIPLClassifier
    >>> from skmipl.base import parameters
    >>> @parameters
    ... class Variant(ELIMIPLClassifier):
    ...     margin: float = 0.1
    >>> Variant(margin=0.2, max_epochs=5)
    Variant(margin=0.2, max_epochs=5)
    """
    for name in getattr(cls, "__dataclass_fields__", ()):
        if name in vars(cls) and name[0] != "_" and name not in inspect.get_annotations(cls):
            raise TypeError(f"{cls.__name__}.{name} needs an annotation to become the default.")
    documented = cls.__doc__ is not None
    dataclasses.dataclass(cls, eq=False, repr=False, kw_only=True, match_args=False)
    if documented:
        own = inspect.cleandoc(cls.__doc__ or "")
        whole = _INHERITED.sub(lambda match: _inherited_entries(cls, own, match[1]), own)
        first, _, rest = whole.partition("\n")
        cls.__doc__ = f"{first}\n{textwrap.indent(rest, '    ')}\n"
    return cls


def _entries(docstring: str, section: str) -> dict[str, str]:
    heading = f"\n\n{section.title()}\n{'-' * len(section)}\n"
    body = re.split(r"\n\n[A-Z][\w ]+\n-+\n", docstring.partition(heading)[2])[0]
    return {match[1]: match[0] for match in _ENTRY.finditer(body)}


def _inherited_entries(cls: type, own: str, section: str) -> str:
    entries: dict[str, str] = {}
    for base in reversed(cls.__mro__[1:]):
        if dataclasses.is_dataclass(base):
            docstring = inspect.cleandoc(base.__doc__ or "")
            if section == "parameters":
                optional = _entries(docstring, "other parameters")
                entries |= {name: entry for name, entry in optional.items() if hasattr(cls, name)}
            entries |= _entries(docstring, section)
    for name in _entries(own, section):
        entries.pop(name, None)
    return "\n".join(
        re.sub(r"(?<=default=).*", _shown(getattr(cls, name, None)), entry, count=1)
        for name, entry in entries.items()
    )


def _shown(default: object) -> str:
    return f'"{default}"' if isinstance(default, str) else repr(default)


def publish(package: str) -> None:
    """Give the classes in a package's ``__all__`` that package as their module.

    Stored models then name public paths only, and private files are free to move.
    """
    module = sys.modules[package]
    for name in module.__all__:
        if isinstance(public := getattr(module, name), type):
            public.__module__ = package
