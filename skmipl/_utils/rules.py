"""The values that parameters may take."""

import difflib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

Seed = int | np.random.RandomState | np.random.Generator | None


@dataclass(frozen=True)
class Rule:
    """The values that a parameter may take. ``a | b`` allows those of either rule."""

    description: str
    allows: Callable[[Any], bool]
    names: tuple[str, ...] = ()

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
            self.names + other.names,
        )

    def check(self, name: str, value: Any, owner: str) -> None:
        """Raise unless ``value`` is allowed for the parameter ``name`` of ``owner``."""
        if self.allows(value):
            return
        names = {name.lower(): name for name in self.names}
        close = difflib.get_close_matches(str(value).lower(), names, n=1)
        hint = f" Did you mean {names[close[0]]!r}?" if close else ""
        raise ValueError(
            f"The {name!r} parameter of {owner} must be {self.description}; got {value!r}.{hint}"
        )


def one_of(*names: str) -> Rule:
    """Allow these strings."""
    return Rule(", ".join(map(repr, names)), lambda v: isinstance(v, str) and v in names, names)


def instance_of(kind: Any, description: str) -> Rule:
    """Allow instances of a type."""
    return Rule(description, lambda value: isinstance(value, kind))


def _number(kind: type, description: str, within: Callable[[Any], bool]) -> Rule:
    return Rule(description, lambda v: isinstance(v, kind) and type(v) is not bool and within(v))


NONE = Rule("None", lambda value: value is None)
BOOLEAN = instance_of(bool | np.bool_, "True or False")
TEXT = Rule("a non-empty string", lambda value: isinstance(value, str) and value != "")
CALLABLE = Rule("a callable", callable)
POSITIVE_INT = _number(Integral, "an integer >= 1", lambda v: v >= 1)
NON_NEGATIVE_INT = _number(Integral, "an integer >= 0", lambda v: v >= 0)
POSITIVE = _number(Real, "a finite number > 0", lambda v: 0 < v < math.inf)
NON_NEGATIVE = _number(Real, "a finite number >= 0", lambda v: 0 <= v < math.inf)
FRACTION = _number(Real, "a number in (0, 1)", lambda v: 0 < v < 1)
BELOW_ONE = _number(Real, "a number in [0, 1)", lambda v: 0 <= v < 1)
PROBABILITY = _number(Real, "a number in [0, 1]", lambda v: 0 <= v <= 1)
N_JOBS = _number(Integral, "an integer other than 0", lambda v: v != 0) | NONE
FOLDS = (
    _number(Integral, "an integer >= 2", lambda v: v >= 2)
    | Rule("a splitter", lambda value: hasattr(value, "get_n_splits"))
    | instance_of(list | tuple, "a list of (train, test) pairs")
)
VERBOSE = NON_NEGATIVE_INT | BOOLEAN
SEED = (
    _number(Integral, "an integer in [0, 2**32)", lambda v: 0 <= v < 2**32)
    | instance_of(np.random.RandomState | np.random.Generator, "a NumPy random generator")
    | NONE
)


def inherited(cls: type, table: str) -> dict[str, Any]:
    """Merge a table of a class with those of its bases, which it overrides."""
    return {k: v for base in reversed(cls.__mro__) for k, v in vars(base).get(table, {}).items()}


def rules_of(cls: type) -> dict[str, Rule]:
    """Return the ``_rules`` for a class's parameters. Those in its ``_auto`` also take "auto"."""
    automatic = inherited(cls, "_auto")
    return {
        name: rule | one_of("auto") if name in automatic else rule
        for name, rule in inherited(cls, "_rules").items()
    }


def check_parameters(estimator: Any) -> None:
    """Check an estimator against the rules of its class."""
    rules = {k: rule for k, rule in rules_of(type(estimator)).items() if hasattr(estimator, k)}
    check_arguments(
        type(estimator).__name__, rules, {name: getattr(estimator, name) for name in rules}
    )


def check_arguments(owner: str, rules: Mapping[str, Rule], values: Mapping[str, Any]) -> None:
    """Check named values against their rules."""
    for name, rule in rules.items():
        rule.check(name, values[name], owner)


def published_name(dataset: str, names: Iterable[str]) -> str:
    """Return the name in a paper's table that matches, whatever the case and punctuation."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, str(name).lower()))

    spellings = {letters(name): name for name in names}
    name = spellings.get(letters(dataset), dataset)
    one_of(*spellings.values()).check("dataset", name, "from_paper")
    return name
