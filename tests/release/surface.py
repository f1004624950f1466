"""Describe the public names and signatures. Run this to record additions in surface.json."""

import importlib
import inspect
import json
import pkgutil
from pathlib import Path

from numpydoc.docscrape import NumpyDocString

import skmipl
from skmipl._core.classifier import TrainingSet
from skmipl._utils.rules import rules_of

SNAPSHOT = Path(__file__).with_name("surface.json")
HOOKS = {  # what subclasses outside the package implement
    "BaseCandidateClassifier": ["_fit", "_log_proba"],
    "BaseAttentionClassifier": ["_losses", "_targets", "_make_pooling"],
    "BaseNetworkClassifier": ["_make_network", "_fit", "_finish"],
}


def signature(function):
    """Return the parameters as text, with "*" before those that go by keyword only."""
    marks = {"KEYWORD_ONLY": "*", "VAR_POSITIONAL": "*...", "VAR_KEYWORD": "**"}
    return " ".join(
        marks.get(p.kind.name, "")
        + name
        + ("" if p.default is p.empty else f"={p.default!r}".replace(" ", ""))
        for name, p in inspect.signature(function).parameters.items()
    )


def members(cls):
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if owner.__module__.startswith("skmipl") and not name.startswith(("_", "set_")):
            value = getattr(cls, name)
            if inspect.isfunction(value) or inspect.ismethod(value):
                yield name, signature(value)
            elif inspect.isdatadescriptor(value) or hasattr(value, "func"):
                yield name, ""
    yield from ((entry.name, "") for entry in NumpyDocString(inspect.getdoc(cls))["Attributes"])
    rules = {k: v for k, v in rules_of(cls).items() if k in inspect.signature(cls).parameters}
    yield from ((f"{name}={option}", "") for name in rules for option in rules[name].names)
    for name in HOOKS.get(cls.__name__, ()):
        yield name, signature(getattr(cls, name))


def surface():
    found = {f"skmipl.{name}": "" for name in skmipl.__all__}
    found["the data of _fit"] = signature(TrainingSet)
    for info in pkgutil.iter_modules(skmipl.__path__):
        module = importlib.import_module(f"skmipl.{info.name}")
        for name in () if info.name.startswith("_") else module.__all__:
            public, path = getattr(module, name), f"{info.name}.{name}"
            found[path] = signature(public)
            if inspect.isclass(public):
                found |= {f"{path}.{member}": text for member, text in members(public)}
    return found


def breaks(released, present):
    """Return what a program written against ``released`` could trip over."""
    problems = [f"{name} is gone" for name in released if name not in present]
    for name in released.keys() & present.keys():
        old, new = released[name].split(), present[name].split()
        positional = [parameter for parameter in old if parameter[0] != "*"]
        kept = all(p in new or p.removeprefix("*") in new for p in old)
        optional = all(
            "=" in p or p.startswith(("**", "*..."))
            for p in new
            if p not in old and f"*{p}" not in old
        )
        if not (kept and optional and new[: len(positional)] == positional):
            problems.append(f"{name} changed from ({' '.join(old)}) to ({' '.join(new)})")
    return problems


if __name__ == "__main__":
    if SNAPSHOT.exists() and (problems := breaks(json.loads(SNAPSHOT.read_text()), surface())):
        raise SystemExit("\n".join(problems))
    SNAPSHOT.write_text(json.dumps(surface(), indent=0, sort_keys=True) + "\n")
