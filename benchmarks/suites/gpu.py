"""Measure an epoch on slide-like bags: on the CPU, and on a CUDA GPU in each way of feeding it."""

from unittest.mock import patch

import numpy as np
import torch
from lib.pages import markdown_table

from skmipl import Bags, ELIMIPLClassifier, MIPLClassifier
from skmipl._training import batches

WAYS = {
    "CPU": {"device": "cpu"},
    "Kept on the GPU": {"device": "cuda"},
    "Streamed": {"device": "cuda"},
    "Kept, mixed precision": {"device": "cuda", "mixed_precision": True},
}


def epochs(ways=WAYS, n_bags=128):
    rng = np.random.default_rng(0)
    sizes, labels = rng.integers(1000, 8000, n_bags), np.arange(n_bags) % 4
    X = Bags([rng.standard_normal((size, 1024), np.float32) for size in sizes])
    y, rows = [{label, (label + 1) % 4} for label in labels], []
    for cls in ELIMIPLClassifier, MIPLClassifier:
        rows.append([f"`{cls.__name__}`"])
        for way, options in ways.items():
            room = (lambda device: 0) if way == "Streamed" else batches.free_bytes
            with patch.object(batches, "free_bytes", room):
                model = cls(max_epochs=4, random_state=0, **options).fit(X, y)
            # Recording each loss waits for the device, so skorch's durations are true.
            rows[-1].append(f"{np.median(model.net_.history[1:, 'dur']):.2f} s")
    return markdown_table(["Per epoch", *ways], rows)


def table():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA GPU.")
    return f"On one {torch.cuda.get_device_name()}:\n\n{epochs()}"


TABLES = {"gpu": table}
