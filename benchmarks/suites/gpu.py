"""Slide-like bags on the CPU and on a CUDA GPU: epochs, a whole fit and a prediction."""

import time
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from lib.pages import markdown_table
from lib.timing import hardware, seconds

from skmipl import AutoMIPLClassifier, Bags, ELIMIPLClassifier, MIPLClassifier
from skmipl._training import batches

WAYS = {
    "CPU": {"device": "cpu"},
    "Kept on the GPU": {"device": "cuda"},
    "Streamed": {"device": "cuda"},
    "Kept, mixed precision": {"device": "cuda", "mixed_precision": True},
}


def slides(n_bags=100, most=3000, width=1024):
    """Return bags in half precision, in each of which eight instances show the class."""
    rng, labels = np.random.default_rng(0), np.arange(n_bags) % 4
    needles, axes = rng.choice([-1.2, 1.2], (4, 32)), rng.standard_normal((32, width), np.float32)
    bags = []
    for label, size in zip(labels, rng.integers(most // 3, most, n_bags), strict=True):
        points = rng.standard_normal((size, 32), np.float32)
        points[:8] = needles[label] + 0.3 * points[:8]
        bags.append((points @ axes).astype(np.float16))
    return Bags(bags), labels


def epochs(X, y):
    rows = []
    for cls in ELIMIPLClassifier, MIPLClassifier:
        rows.append([f"`{cls.__name__}`"])
        for way, options in WAYS.items():
            room = (lambda device: 0) if way == "Streamed" else batches.free_bytes
            with patch.object(batches, "free_bytes", room):
                model = cls(max_epochs=3, init="uniform", random_state=0, **options).fit(X, y)
            # Recording each loss waits for the device, so skorch's durations are true.
            rows[-1].append(f"{np.median(model.net_.history[1:, 'dur']):.2f} s")
    return markdown_table(["Per epoch", *WAYS], rows)


def whole(X, y):
    rows, n_train = [], len(y) * 4 // 5
    for name, device in ("CPU", "cpu"), ("GPU", "cuda"):
        model = AutoMIPLClassifier(max_epochs=20, device=device, random_state=0)
        calls = partial(model.fit, X[:n_train], y[:n_train]), partial(model.explain, X)
        times = [f"{seconds(call, time.perf_counter):.1f} s" for call in calls]
        assert "network" in model.estimators_, "nothing ran on the device"
        rows.append([name, *times, f"{model.score(X[n_train:], y[n_train:]):.2f}"])
    return markdown_table(["`AutoMIPLClassifier`", "`fit`", "`explain`", "Accuracy"], rows)


def table():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA GPU.")
    data, machine = slides(), f"One {hardware('cuda')}, and one thread of an {hardware()}:"
    return "\n\n".join([machine, epochs(*data), whole(*data)])


TABLES = {"gpu": table}
