"""Checks of parameters, seeds and weights, and the wording that their errors share."""

import difflib
import importlib
import math
import sys
import warnings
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
VERBOSE = NON_NEGATIVE_INT | BOOLEAN
SEED = (
    _number(Integral, "an integer in [0, 2**32)", lambda v: 0 <= v < 2**32)
    | instance_of(np.random.RandomState | np.random.Generator, "a NumPy random generator")
    | NONE
)


def check_parameters(estimator: Any) -> None:
    """Check an estimator against the ``_rules`` tables of its class and its ancestors."""
    rules: dict[str, Rule] = {}
    for cls in reversed(type(estimator).__mro__):
        rules |= vars(cls).get("_rules", {})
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


def make_rng(random_state: Seed) -> np.random.RandomState:
    """Return a generator for ``random_state``. Unlike scikit-learn's, never the global one."""
    SEED.check("random_state", random_state, "this call")
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    return np.random.RandomState(random_state)


def check_lengths(**named: Any) -> None:
    """Raise unless the given sequences, None aside, are equally long."""
    lengths = {name: length(value) for name, value in named.items() if value is not None}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in lengths.items())
        raise ValueError(
            f"Found inconsistent numbers of samples: {found}. Each needs one entry per example."
        )


def length(values: Any) -> int:
    """Count the examples in a sequence, an array or a sparse matrix."""
    if getattr(values, "shape", ()):
        return int(values.shape[0])
    return len(values if hasattr(values, "__len__") else np.asarray(values))


def check_sample_weight(sample_weight: Any, n_samples: int) -> np.ndarray:
    """Return one finite, non-negative weight per example."""
    if sample_weight is None:
        return np.ones(n_samples)
    weight = np.asarray(sample_weight, dtype=np.float64)
    if weight.ndim == 0:
        weight = np.full(n_samples, weight)
    if weight.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}; expected ({n_samples},), one per example."
        )
    invalid = np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))
    if len(invalid):
        raise ValueError(
            f"sample_weight is negative or not finite for {name_items('example', invalid)}."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero for every example; at least one must be non-zero.")
    return weight


def number_groups(groups: Any) -> np.ndarray:
    """Return each example's group as a number from 0, in order of appearance."""
    values = np.asarray(groups, dtype=object)
    if values.ndim != 1:
        raise ValueError(f"groups has shape {values.shape}; expected one group per example.")
    missing = [row for row, group in enumerate(values) if str(group) in ("None", "nan", "<NA>")]
    if missing:
        raise ValueError(f"groups has no value for {name_items('example', missing)}.")
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in values])


def name_items(noun: str, items: Iterable[Any], most: int = 8) -> str:
    """Name the offenders in an error: 'bag 3', or 'bags 3, 5 and 12 more'."""
    names = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    plural = "" if len(names) == 1 else "es" if noun.endswith("s") else "s"
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"{noun}{plural} {', '.join(names[:most])}{more}"


def import_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module.partition(".")[0]}: pip install "skmipl[{extra}]" ({error}).'
        ) from error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("skmipl."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
