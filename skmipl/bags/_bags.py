"""The Bags container."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from skmipl._migrations import FORMAT_VERSION, upgrade
from skmipl._utils.messages import name_items
from skmipl._utils.rules import POSITIVE_INT
from skmipl._utils.validation import check_lengths
from skmipl.bags._convert import (
    as_instances,
    check_instance_axes,
    check_not_empty,
    columns_of,
    pack,
    transformed,
)
from skmipl.bags._layout import batch_slices, chunk_size, first_rows, member_rows, owners
from skmipl.bags._lazy import FileStore, are_read_alike, check_one_origin, join_stores, read_ahead
from skmipl.bags._regions import Regions, side_by_side
from skmipl.bags._sparse import SparseStore, is_mostly_zero, stack_sparse, store_of


class Bags:
    """A sequence of bags of instances, stored without padding.

    An integer index gives one bag as an array. A slice, a mask or a list of indices gives a
    ``Bags`` that shares its memory with this one, so scikit-learn's splitters copy nothing.
    The bags of :func:`~skmipl.datasets.load_bag_folder` are lazy: they read their files on demand.

    Parameters
    ----------
    bags : sequence of array-like
        A list, object array, Series or stacked array of bags. Each has the shape
        ``(n_instances, n_features)`` or, for images, ``(n_instances, channels, height, width)``.
        Missing values are kept, so that an imputer can fill them; estimators refuse them.
        Sparse matrices are stored sparse, and only what is read from them becomes an array.
        Such a bag, like a lazy one, is read-only; :meth:`map` changes bags of any kind.
    ids : array-like of shape (n_bags,), default=None
        A name for each bag. Labels and votes that carry ids are then paired with the bags by them.

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl import Bags
    >>> bags = Bags([np.zeros((2, 4)), np.ones((5, 4)), np.ones((1, 4))])
    >>> bags
    Bags(3 bags, 8 instances of shape (4,), 1 to 5 per bag, float64)
    >>> bags[1].shape
    (5, 4)
    >>> bags[[2, 0]].sizes
    array([1, 2])
    """

    _store: Any
    _starts: np.ndarray
    _sizes: np.ndarray
    _names: np.ndarray | None = None  # of the columns, of any type
    _regions: np.ndarray | None = None  # one Regions per bag
    _ids: np.ndarray | None = None
    _source: "Bags | None" = None  # the lazy bags, if these are a block that was read from them
    _prepared: dict[str, Any] | None = None  # what folds share; see ScaledBags.once
    _prepared_rows: np.ndarray | None = None  # the row of each bag in it
    _is_finite = False  # whether that is known

    def __init__(self, bags: Any, *, ids: Any = None) -> None:
        if isinstance(bags, Bags):
            self.__dict__.update(vars(bags))
        else:
            instances, sizes, self._names = pack(bags)
            self._hold(instances, sizes)
        if ids is not None:
            self._ids = _as_ids(ids, len(self))

    def _hold(self, store: Any, sizes: np.ndarray) -> None:
        self._store, self._sizes = store_of(store), sizes.astype(np.int64, copy=False)
        self._starts = first_rows(self._sizes)

    @classmethod
    def from_instances(cls, instances: Any, sizes: Any, *, ids: Any = None) -> Self:
        """Cut an array of instances into consecutive bags, without copying it.

        Parameters
        ----------
        instances : array-like or sparse matrix of shape (n_instances, ...)
            The instances of the first bag, then those of the second, and so on.
        sizes : array-like of shape (n_bags,)
            The number of instances in each bag.
        ids : array-like of shape (n_bags,), default=None
            A name for each bag.

        Returns
        -------
        Bags
            The bags.
        """
        names = columns_of(instances)
        instances, sizes = as_instances(instances, "instances"), np.asarray(sizes)
        check_instance_axes(instances.shape, "instances")
        if sizes.ndim != 1 or sizes.dtype.kind not in "iu":
            raise ValueError(f"sizes must be a 1-D sequence of integers; got {sizes!r}.")
        check_not_empty(sizes)
        if (total := sizes.sum(dtype=np.int64)) != instances.shape[0]:
            raise ValueError(f"sizes adds up to {total}, for {instances.shape[0]} instances.")
        return cls(cls._over(instances, sizes.copy(), names), ids=ids)

    @classmethod
    def _over(cls, store: Any, sizes: np.ndarray, names: np.ndarray | None = None) -> Self:
        """Wrap any store that has ``shape`` and ``dtype`` and gives arrays for its rows."""
        bags = cls.__new__(cls)
        bags._hold(store, sizes)
        bags._names = names
        return bags

    @property
    def sizes(self) -> np.ndarray:
        """The number of instances in each bag, of shape ``(n_bags,)``."""
        return self._sizes.copy()

    @property
    def ids(self) -> np.ndarray | None:
        """The name of each bag, of shape ``(n_bags,)``, or None. It follows the bag everywhere."""
        return None if self._ids is None else _read_only(self._ids.view())

    @property
    def shape(self) -> tuple[int]:
        """The tuple ``(n_bags,)``."""
        return (len(self),)

    @property
    def n_instances(self) -> int:
        """The number of instances in all bags together."""
        return int(self._sizes.sum())

    @property
    def instance_shape(self) -> tuple[int, ...]:
        """The shape of one instance: ``(n_features,)`` or ``(channels, height, width)``."""
        return tuple(self._store.shape[1:])

    @property
    def feature_names(self) -> np.ndarray | None:
        """The columns of the bags if they were DataFrames whose columns are named by text."""
        named = self._names is not None and all(isinstance(name, str) for name in self._names)
        return self._names if named else None

    @property
    def regions(self) -> list[Regions] | None:
        """For each bag, where in its image the instances lie, or None if that is unknown."""
        if self._regions is not None:
            return list(self._regions)
        lazy = self._lazy
        return None if lazy is None else lazy._store.regions(lazy._starts, lazy._sizes)

    @property
    def is_lazy(self) -> bool:
        """Whether the instances stay in files, and are read whenever they are needed."""
        return isinstance(self._store, FileStore)

    @property
    def slides(self) -> list[np.ndarray] | None:
        """For each bag from files, the id of the file of each instance. Otherwise None."""
        if self._lazy is None:
            return None
        files = self._files()
        ids = np.array([Path(path).stem for path in files.paths], dtype=object)
        return self.split(ids.repeat(files.sizes))

    @property
    def _lazy(self) -> "Bags | None":
        """These bags as their files hold them, if they come from files."""
        return self if self.is_lazy else self._source

    def _files(self) -> FileStore:
        lazy: Any = self._lazy
        return lazy._store.only(lazy._starts, lazy._sizes)

    @property
    def paths(self) -> list[list[Path]] | None:
        """For each bag from files, its files, of which a patient may have several."""
        if (lazy := self._lazy) is None:
            return None
        spans = lazy._store.spans(lazy._starts, lazy._sizes)
        return [[Path(lazy._store.paths[file]) for file in span] for span in spans]

    @property
    def key(self) -> str | None:
        """For bags from files, the name of the array that holds their instances."""
        return None if (lazy := self._lazy) is None else lazy._store.key

    @property
    def origin(self) -> str | None:
        """The encoder and the scale of the features, in words, if their files record them."""
        return None if (lazy := self._lazy) is None else lazy._store.origin

    @property
    def _is_sparse(self) -> bool:
        return isinstance(self._store, SparseStore)

    def _matrix(self) -> Any:
        """Return all instances in a new sparse matrix, or None if they are not stored as one."""
        if not self._is_sparse or self._store.steps:
            return None
        return self._store.matrix[member_rows(self._starts, self._sizes)]

    def _reading(self, **changes: Any) -> Self:
        """Return the same bags, whose files, if they have any, are read in another way."""
        changed = self[:]
        changed._store = replace(self._store, **changes) if self.is_lazy else self._store
        changed._source = self._source and self._source._reading(**changes)
        return changed

    def _holding(self, instances: Any) -> Self:
        """Return bags of the same sizes, ids, regions and origin that hold other instances."""
        changed = self[:]
        changed._hold(instances, self._sizes)
        changed._source, changed._is_finite, changed._prepared = self._lazy, False, None
        return changed

    def with_regions(self, regions: Iterable[Regions] | None) -> Self:
        """Return the same bags, knowing where their instances lie.

        Parameters
        ----------
        regions : sequence of Regions, or None
            One per bag, with a box for each of its instances.

        Returns
        -------
        Bags
            Bags that share their instances with these.
        """
        located = self._reading(has_tiles=False)
        located._regions = None if regions is None else np.fromiter(regions, dtype=object)
        if located._regions is not None:
            check_lengths(bags=self, regions=located._regions)
            pairs = enumerate(zip(located._regions, self._sizes, strict=True))
            if odd := [i for i, (r, size) in pairs if not isinstance(r, Regions) or len(r) != size]:
                raise ValueError(
                    f"Expected a Regions with a box for each instance of {name_items('bag', odd)}."
                )
        return located

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self._store.dtype

    def pack(self) -> np.ndarray:
        """Return all instances in one array. Prefer :meth:`chunks` for large data.

        Returns
        -------
        ndarray of shape (n_instances, ...)
            The instances, bag after bag. It may share memory with the bags, and is read-only if
            they are lazy or sparse.
        """
        return self._guarded(self._packed())

    def _guarded(self, values: np.ndarray) -> np.ndarray:
        """Refuse edits of what was only read from a file or a sparse matrix, which would vanish."""
        return _read_only(values) if self.is_lazy or self._is_sparse else values

    def _packed(self) -> np.ndarray:
        starts, sizes = self._starts, self._sizes
        if len(self) and np.array_equal(starts[1:], starts[:-1] + sizes[:-1]):
            return self._store[starts[0] : starts[-1] + sizes[-1]]
        return self._store[member_rows(starts, sizes)]

    def blocks(self, max_instances: int | None = None) -> Iterator[tuple[slice, Self]]:
        """Iterate over runs of whole bags that are in memory, reading each file once.

        Whatever needs the instances, such as several models, can then share one pass over the
        files. A block keeps the ids and regions of its bags, and what is known of their encoder.

        Parameters
        ----------
        max_instances : int, default=None
            The most instances in a block, but a larger bag is a block by itself. By default a
            block holds about four million values.

        Yields
        ------
        rows : slice
            The positions of the bags.
        block : Bags
            Those bags, which are not lazy.

        Examples
        --------
        >>> from skmipl import Bags
        >>> bags = Bags([[[0], [1]], [[2]], [[3], [4], [5], [6]]], ids=["a", "b", "c"])
        >>> [(rows.start, block.ids.tolist()) for rows, block in bags.blocks(3)]
        [(0, ['a', 'b']), (2, ['c'])]
        """
        for rows in batch_slices(self._sizes, self._limit(max_instances, "Bags.blocks")):
            yield rows, self[rows].load()

    def load(self) -> Self:
        """Read lazy bags into memory, once. Prefer :meth:`blocks` if they may not fit.

        Returns
        -------
        Bags
            Read-only bags that still know their files and regions. Others are returned as they are.
        """
        if not self.is_lazy:
            return self
        block = self._holding(self.pack())
        block._is_finite = self._store.finite or not len(non_finite(block))
        return block

    def _limit(self, max_instances: int | None, method: str) -> int:
        most = chunk_size(self.instance_shape) if max_instances is None else max_instances
        POSITIVE_INT.check("max_instances", most, method)
        return most

    def chunks(self, max_instances: int | None = None) -> Iterator[np.ndarray]:
        """Iterate over all instances in order, a bounded number at a time.

        Parameters
        ----------
        max_instances : int, default=None
            The most instances in a chunk. By default a chunk holds about four million values.

        Yields
        ------
        ndarray of shape (n_chunk_instances, ...)
            Several whole bags, or a part of one that is larger than a chunk.
        """
        max_instances = self._limit(max_instances, "Bags.chunks")
        chunks = map(self._guarded, self._chunks(max_instances))
        overlaps = self.is_lazy and self.n_instances > max_instances
        yield from read_ahead(chunks) if overlaps else chunks

    def _chunks(self, max_instances: int) -> Iterator[np.ndarray]:
        for run in batch_slices(self._sizes, max_instances):
            if self._sizes[run.start] <= max_instances:
                yield self[run]._packed()
                continue
            end = self._starts[run.start] + self._sizes[run.start]
            for start in range(self._starts[run.start], end, max_instances):
                yield self._store[start : min(start + max_instances, end)]

    def map(self, function: Callable[[np.ndarray], Any]) -> "Bags":
        """Transform the instances chunk by chunk, keeping them in their bags.

        Parameters
        ----------
        function : callable
            Takes an array of instances and returns one row for each of them. Lazy bags stay
            lazy and call it on whatever they read, so it must treat each row on its own. So do
            large sparse bags, if it fills in their zeros without making them narrower.

        Returns
        -------
        Bags
            The transformed bags.
        """
        if not len(self):
            return self
        if self.is_lazy:
            return self._deferring(function, transformed(function, next(self[:1]._chunks(16))))
        chunks = self._chunks(chunk_size(self.instance_shape))
        results = (transformed(function, np.require(c, requirements="W")) for c in chunks)
        first = next(results)
        large = self._is_sparse and self.n_instances > chunk_size(first.shape[1:])
        if large and is_mostly_zero(first):
            instances = stack_sparse(chain([first], results))
        elif large and first[0].size >= prod(self.instance_shape):
            return self._deferring(function, first)
        else:
            instances = np.concatenate([first, *results])
        mapped = self._holding(instances)
        mapped._names = None
        return mapped

    def _deferring(self, function: Callable[[np.ndarray], Any], example: np.ndarray) -> Self:
        """Return bags that apply a function to whatever they read, given one of its results."""
        steps, given = (*self._store.steps, function), (example.shape[1:], example.dtype.name)
        changed = self[:]
        changed._store, changed._names = replace(self._store, steps=steps, given=given), None
        changed._is_finite, changed._prepared = False, None
        return changed

    @classmethod
    def concatenate(cls, parts: Iterable[Any]) -> "Bags":
        """Join sequences of bags, such as the cohorts in separate folders.

        Parameters
        ----------
        parts : sequence of Bags
            Bags with instances of one shape. Features of different encoders or scales are refused.

        Returns
        -------
        Bags
            All bags in order. They are lazy if all parts are, and otherwise read into memory.
            They have ids if all parts do.
        """
        parts = [cls(part) for part in parts]
        if len(shapes := {part.instance_shape for part in parts}) != 1:
            raise ValueError(f"Expected bags with one shape of instance; got {sorted(shapes)}.")
        if len({tuple(part._names) for part in parts if part._names is not None}) > 1:
            raise ValueError("The bags name their features differently, or in another order.")
        check_one_origin({part.origin for part in parts if part._lazy is not None})
        sizes, is_lazy = np.concatenate([p._sizes for p in parts]), all(p.is_lazy for p in parts)
        if is_lazy:
            store: Any = join_stores([part._files() for part in parts])
        elif all(part._is_sparse and not part._store.steps for part in parts):
            store = stack_sparse(part._matrix() for part in parts)
        else:
            store = np.concatenate([part.pack() for part in parts])
        joined = cls._over(store, sizes, parts[0]._names)
        if all(part._ids is not None for part in parts):
            kinds = {part._ids.dtype.kind for part in parts}
            ids: list[Any] = [part._ids for part in parts]
            joined._ids = np.concatenate(ids, dtype=object if len(kinds) > 1 else None)
        sources: list[Any] = [part._lazy for part in parts]
        if all(source is not None for source in sources):
            if not is_lazy and are_read_alike([source._store for source in sources]):
                joined._source = cls.concatenate(sources)
            plain = all(p._regions is None and p._lazy._store.has_tiles for p in parts)
            if plain and joined._lazy is not None:
                return joined
        regions: list[Any] = [part.regions for part in parts]
        return joined.with_regions(None if None in regions else chain(*regions))

    def merge(self, groups: Any) -> "Bags":
        """Make one bag of each group, such as of all slides of a patient.

        Parameters
        ----------
        groups : array-like of shape (n_bags,)
            The group of each bag.

        Returns
        -------
        Bags
            A bag for each group, in the order of their first appearance. Lazy bags stay lazy, and
            ``slides`` tells where each instance came from. Their ``regions`` lie side by side.
            If these bags have ids, the groups are the new ids.
        """
        check_lengths(bags=self, groups=groups)
        _, first, which = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
        numbers = first.argsort().argsort()[which]
        ordered = self.concatenate([self[numbers.argsort(kind="stable")]])
        sizes = np.bincount(numbers, self._sizes).astype(np.int64)
        merged = self._over(ordered._store, sizes, self._names)
        if ordered._source is not None:
            merged._source = self._over(ordered._source._store, sizes)
        merged._ids = None if self._ids is None else np.asarray(groups)[np.sort(first)]
        if (regions := ordered._regions) is None or any(r.segments is not None for r in regions):
            return merged
        parts = np.split(regions, np.bincount(numbers).cumsum()[:-1])
        return merged.with_regions(side_by_side(list(part)) for part in parts)

    def split(self, values: Any) -> list[np.ndarray]:
        """Divide values that belong to the instances among the bags.

        Parameters
        ----------
        values : array-like of shape (n_instances, ...)
            One row per instance, in the order of :meth:`pack`.

        Returns
        -------
        list of ndarray
            The rows of each bag.
        """
        values = np.asarray(values)
        if len(values) != self.n_instances:
            raise ValueError(f"Got {len(values)} values for {self.n_instances} instances.")
        return np.split(values, np.cumsum(self._sizes))[:-1]

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, key: int | np.integer) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: slice | list | tuple | np.ndarray) -> Self: ...
    def __getitem__(self, key: Any) -> np.ndarray | Self:
        # scikit-learn indexes whatever has a shape as X[key, ...].
        if isinstance(key, tuple):
            if len(key) != 2 or key[1] is not Ellipsis:
                raise IndexError("Bags have one axis. Index a bag first, as in bags[0][:, 1].")
            key = key[0]
        starts, sizes = self._starts[key], self._sizes[key]
        if sizes.ndim == 0:
            return self._guarded(self._store[starts : starts + sizes])
        if sizes.ndim > 1:
            raise IndexError(f"Bags have one axis, but the index has {sizes.ndim}.")
        subset = type(self).__new__(type(self))
        subset.__dict__.update(vars(self), _starts=starts, _sizes=sizes)
        for name in "_regions", "_ids", "_source", "_prepared_rows":
            if (values := getattr(self, name)) is not None:
                setattr(subset, name, values[key])
        return subset

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if dtype is not None and np.dtype(dtype) != object:
            raise ValueError(
                "Bags are not a table of numbers. To apply a scikit-learn transformer to their "
                "instances, wrap it in InstanceTransformer; pack() gives all instances as an array."
            )
        return np.fromiter(self, dtype=object, count=len(self))

    def __getstate__(self) -> dict[str, Any]:
        # A subset leaves behind the bags that it does not hold.
        held: dict[str, Any]
        if self.is_lazy:
            held = {"files": vars(self._files())}  # a new store has cached nothing
        elif self._is_sparse:
            matrix = self._store.matrix[member_rows(self._starts, self._sizes)]
            held = {"sparse": vars(self._store) | {"matrix": matrix}}
        else:
            held = {"instances": self.pack()}
        regions = [] if self._regions is None else list(map(vars, self._regions))
        held |= {"sizes": self._sizes, "feature_names": self._names, "regions": regions}
        held |= {"ids": self._ids, "prepared": (self._prepared, self._prepared_rows)}
        return held | {"source": self._source, "format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade(state, state.get("format", 1), ["Bags"], "This Bags")
        if "files" in state:
            store: Any = FileStore(**state["files"])
        else:
            store = SparseStore(**state["sparse"]) if "sparse" in state else state["instances"]
        self._hold(store, state["sizes"])
        self._names = state["feature_names"]
        self._ids, self._source = state["ids"], state["source"]
        self._prepared, self._prepared_rows = state["prepared"]
        if regions := state["regions"]:
            self._regions = np.fromiter((Regions(**fields) for fields in regions), dtype=object)

    def __repr__(self) -> str:
        if not len(self):
            return f"Bags(0 bags, instances of shape {self.instance_shape})"
        low, high = self._sizes.min(), self._sizes.max()
        return (
            f"Bags({_counted(len(self), 'bag')}, {_counted(self.n_instances, 'instance')} of shape "
            f"{self.instance_shape}, {low if low == high else f'{low} to {high}'} per bag, "
            f"{self.dtype}{', lazy' * self.is_lazy}{', sparse' * self._is_sparse})"
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _read_only(values: np.ndarray) -> np.ndarray:
    values.flags.writeable = False
    return values


def _as_ids(ids: Any, n_bags: int) -> np.ndarray:
    if (ids := np.array(ids)).shape != (n_bags,):
        raise ValueError(f"Expected one id for each of {n_bags} bags; got the shape {ids.shape}.")
    return ids


def non_finite(bags: Bags) -> np.ndarray:
    """Return the positions of the bags that hold NaN or infinity."""
    matrix = bags._matrix()
    known = bags._is_finite or bags.dtype.kind != "f" or not len(bags)
    if known or (matrix is not None and np.isfinite(matrix.data).all()):
        return np.arange(0)
    finite = [np.isfinite(chunk).reshape(len(chunk), -1).all(axis=1) for chunk in bags.chunks()]
    return owners(bags.sizes, np.flatnonzero(~np.concatenate(finite)))


def check_finite(bags: Bags, noun: str = "bag") -> None:
    """Raise, naming the bags, if any instance holds NaN or infinity."""
    if len(faulty := non_finite(bags)):
        where = name_items(noun, faulty)
        if bags._lazy is not None:
            where += f" ({name_items('file', bags[faulty]._files().paths)})"
        elif bags._ids is not None:
            where += f" ({name_items('id', bags._ids[faulty])})"
        imputer = "InstanceTransformer(SimpleImputer())" if noun == "bag" else "SimpleImputer()"
        raise ValueError(
            f"X contains NaN or infinity in {where}. Remove those values, or "
            f"fill in missing ones with {imputer}."
        )
