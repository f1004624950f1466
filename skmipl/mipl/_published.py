"""The data sets of the MIPL papers, and the settings that the papers have in common."""

import re
from typing import Any

from skmipl._validation import Rule, published_name

IMAGE_SETS = ("MNIST", "FMNIST")
SYNTHETIC_SETS = (*IMAGE_SETS, "Birdsong", "SIVAL")
CRC_SETS = ("CRC", "C-Row", "C-SBN", "C-KMeans", "C-SIFT")


def published_cell(dataset: str, r: int | None) -> tuple[str, int]:
    """Return the data set's row in the papers' tables, and the position of ``r`` in it."""
    name = published_name(re.sub("(?i)[-_]mipl$", "", str(dataset)), (*SYNTHETIC_SETS, *CRC_SETS))
    if name in CRC_SETS:
        Rule("None, as CRC has real candidates", lambda v: v is None).check("r", r, "from_paper")
        return "CRC", 0
    Rule("1, 2, 3 or None", lambda v: v in (1, 2, 3, None)).check("r", r, "from_paper")
    return name, int(r or 1) - 1


def shared_settings(dataset: str) -> dict[str, Any]:
    """Return the network and optimiser of the authors' programs."""
    return {
        "encoder": "lenet" if dataset in IMAGE_SETS else "linear",
        "embedding_dim": 512 if dataset == "CRC" else 128,
        "dropout": 0.5,
        "instance_dropout": 0.0,
        "standardize": dataset not in IMAGE_SETS,
        "augmentation": None,
        "attention_network": "tied",
        "attention_dim": 128,
        "head": "bounded",
        "max_epochs": 100,
        "batch_size": 1,
        "optimizer": "nesterov",
        "lr_schedule": "cosine",
        "weight_decay": 1e-4,
    }
