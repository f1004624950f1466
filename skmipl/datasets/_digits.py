"""Bags of scikit-learn's handwritten digits."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.utils import Bunch

from skmipl._utils.rules import Seed, one_of
from skmipl.datasets._synthetic import make_mipl_bags

_N_BAGS = {"all": 500, "train": 350, "test": 150}


def load_digits_mipl(*, subset: str = "all", r: int = 1, random_state: Seed = 0) -> Bunch:
    """Load bags of 8 x 8 handwritten digits. Nothing is downloaded.

    A bag holds 8 to 16 images. About a fifth of them show one even digit, the bag's class, and
    the others show odd digits. With only 1,797 images to draw from, they recur across bags, so
    measure accuracy with the subsets "train" and "test", which share none.

    Parameters
    ----------
    subset : {"all", "train", "test"}, default="all"
        500 bags drawn from all images, 350 from a fixed 70 % of them, or 150 from the rest.
    r : int, default=1
        The number of false candidates of each bag, from 0 to 4.
    random_state : int, NumPy generator or None, default=0
        Seeds the bags and their candidates.

    Returns
    -------
    Bunch
        As from :func:`make_mipl_bags`, with ``classes`` 0, 2, 4, 6 and 8, and instances of
        shape ``(1, 8, 8)`` and values from 0 to 1.

    References
    ----------
    E. Alpaydin and C. Kaynak, "Optical recognition of handwritten digits", UCI Machine
    Learning Repository, 1998.

    Examples
    --------
    >>> from skmipl.datasets import load_digits_mipl
    >>> digits = load_digits_mipl()
    >>> len(digits.data), digits.data.instance_shape, digits.classes.tolist()
    (500, (1, 8, 8), [0, 2, 4, 6, 8])
    """
    one_of(*_N_BAGS).check("subset", subset, "load_digits_mipl")
    digits = load_digits()
    rows = np.arange(len(digits.target))
    train, test = train_test_split(rows, test_size=0.3, stratify=digits.target, random_state=0)
    rows = {"all": rows, "train": train, "test": test}[subset]
    return make_mipl_bags(
        digits.images[rows, None].astype(np.float32) / 16,
        digits.target[rows],
        classes=[0, 2, 4, 6, 8],
        n_bags=_N_BAGS[subset],
        r=r,
        replace=True,
        random_state=random_state,
    )
