"""The data sets of the benchmarks, each with its splits. A name such as 'MNIST r=1' picks one."""

from functools import lru_cache
from pathlib import Path

from skmipl.datasets import load_mat, load_splits

DATA = Path(__file__).parent / "data"


@lru_cache(maxsize=1)
def load_task(task, seed):
    """Return a Bunch with data, candidates, target, splits, and the arguments of from_paper."""
    name, _, variant = task.partition(" ")
    r = int(variant.removeprefix("r="))
    folder = DATA / f"seed{seed}" / f"{name}_MIPL"
    if not folder.is_dir():
        raise SystemExit(f"{folder} is missing. Run benchmarks/make_data.py --seed {seed} first.")
    shape = (1, 28, 28) if "MNIST" in name else None
    bunch = load_mat(folder / f"{name}_MIPL_r{r}.mat", instance_shape=shape)
    bunch.splits = load_splits(folder)
    bunch.paper = (name.removesuffix("6").removesuffix("Disjoint"), r)
    return bunch
