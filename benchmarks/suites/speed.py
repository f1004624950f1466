"""Measure the training core against a bare loop, against torchmil, and against its data size.

Times are CPU seconds on one thread. The rivals take turns, and the median round counts.
"""

import warnings
from functools import partial

import numpy as np
import torch
from lib.pages import markdown_table
from lib.tasks import load_task
from lib.timing import in_fresh_process, peak, seconds, typical_seconds
from sklearn.datasets import make_blobs
from threadpoolctl import threadpool_limits
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from skmipl import (
    MIPLGP,
    AutoMIPLClassifier,
    Bags,
    DEMIPLClassifier,
    ELIMIPLClassifier,
    MIPLClassifier,
    PLAGGDClassifier,
    PRODENClassifier,
    VALENClassifier,
)
from skmipl.datasets import make_candidates, make_mipl_bags


def bare_paper_loop(model, bags, candidates):
    """Take the steps of from_paper in plain torch, with the papers' order of layers."""
    n_classes, n_epochs = candidates.shape[1], model.max_epochs
    layers, width = [], bags.instance_shape[0]
    if model.encoder == "lenet":
        for n_in, n_out in [(1, 20), (20, 50)]:
            layers += [nn.Conv2d(n_in, n_out, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
        layers, width = [*layers, nn.Flatten()], 800
    encoder = nn.Sequential(*layers, nn.Linear(width, 128), nn.ReLU(inplace=True), nn.Dropout(0.5))
    branch, head = nn.Linear(128, n_classes), nn.Linear(128, n_classes)
    read_out = nn.Sequential(nn.Linear(n_classes, 128), nn.ReLU(), nn.Linear(128, 1))
    parameters = nn.ModuleList([encoder, branch, read_out, head]).parameters()
    optimizer = torch.optim.SGD(parameters, model.lr, 0.9, 0, 1e-4, nesterov=True, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_epochs)
    X = torch.tensor(bags.pack())
    X = ((X - X.mean(0)) / X.std(0) if model.standardize else X).split(bags.sizes.tolist())
    sets = torch.tensor(candidates, dtype=torch.float32)
    weights = sets / sets.sum(1, keepdim=True)
    for epoch in range(n_epochs):
        rho = 1 - epoch / n_epochs
        for i in torch.randperm(len(X)).tolist():
            h, s, w = encoder(X[i]), sets[i], weights[i]
            g = branch(h)
            a = (read_out(g.tanh() * g.sigmoid()) / 128**0.5).softmax(0)
            p = head(a.T @ h)[0].sigmoid().clamp(1e-5, 1 - 1e-5).softmax(0)
            inside = p * s
            inhibition = -((1 - s) * (1 - p).log()).sum()
            loss = -(w * p.log()).sum() + model.mu * inside.sum() + model.gamma * inhibition
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            weights[i] = rho * w + (1 - rho) * (inside / inside.sum()).detach()
        schedule.step()


def overhead():
    rows = []
    for name, every, n_epochs, rounds in [("Birdsong r=1", 2, 3, 9), ("FMNIST r=1", 5, 2, 3)]:
        task = load_task(name, 0)
        train = task.splits[0][0][::every]
        data = task.data[train], task.candidates[train]
        model = ELIMIPLClassifier.from_paper(*task.paper, max_epochs=n_epochs, device="cpu")
        rivals = [partial(model.fit, *data), partial(bare_paper_loop, model, *data)]
        times = typical_seconds(rivals, rounds)
        ours, bare = 1000 * times / (n_epochs * len(train))
        rows.append([name, f"{ours:.2f} ms", f"{bare:.2f} ms", f"{ours / bare:.2f}"])
    return markdown_table(["Set", "`from_paper`, per step", "Bare loop", "Ratio"], rows)


def torchmil_fit(bags, labels, width, inner, batch_size, n_epochs):
    """Train torchmil's gated ABMIL, fed by its own collate function."""
    from tensordict import TensorDict
    from torchmil.data import collate_fn
    from torchmil.models import ABMIL

    shape = bags.instance_shape
    encoder = nn.Sequential(nn.Linear(shape[0], width), nn.ReLU(inplace=True))
    model = ABMIL(shape, att_dim=inner, gated=True, feat_ext=encoder)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    data = [
        TensorDict({"X": torch.from_numpy(bag), "Y": torch.tensor(float(label))})
        for bag, label in zip(bags, labels, strict=True)
    ]
    loader = torch.utils.data.DataLoader(data, batch_size, shuffle=True, collate_fn=collate_fn)
    for _ in range(n_epochs):
        for batch in loader:
            _, losses = model.compute_loss(batch["Y"], batch["X"], batch["mask"])
            optimizer.zero_grad()
            sum(losses.values()).backward()
            optimizer.step()


def against_torchmil():
    rng = np.random.default_rng(0)
    even = np.full(1000, 40)
    uneven = np.ceil(rng.lognormal(np.log(300), 1, 100)).astype(int)
    cases = {  # bag sizes, features, widths of the encoder and the attention, batch sizes
        "1,000 bags of 40 x 38; widths 64 and 16": (even, 38, 64, 16, [16, 32, 64]),
        "The same; widths 128 and 64": (even, 38, 128, 64, [16, 32, 64]),
        "100 log-normal bags, median 300 x 1,024; widths 128 and 64": (
            uneven,
            1024,
            128,
            64,
            [1, 4],
        ),
    }
    n_epochs = 6
    square = torch.randn(2048, 2048)
    peak = 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(8))
    rows = []
    for name, (sizes, n_features, width, inner, batch_sizes) in cases.items():
        instances = rng.standard_normal((sizes.sum(), n_features), dtype=np.float32)
        bags, labels = Bags.from_instances(instances, sizes), rng.integers(2, size=len(sizes))
        model = ELIMIPLClassifier(
            encoder="linear",
            embedding_dim=width,
            attention_dim=inner,
            dropout=0,
            standardize=False,
            max_epochs=n_epochs,
            device="cpu",
        )
        fits = [
            partial(ELIMIPLClassifier(**model.get_params() | {"batch_size": n}).fit, bags, labels)
            for n in batch_sizes
        ] + [partial(torchmil_fit, bags, labels, width, inner, n, n_epochs) for n in batch_sizes]
        ours, theirs = (n_epochs * sizes.sum() / typical_seconds(fits)).reshape(2, -1)
        # Two products for the encoder, whose input needs no gradient; three for the attention.
        operations = 2 * (2 * n_features * width + 3 * width * 2 * inner)
        rows.append(
            [
                name,
                *(f"{r.max():,.0f} (batch {batch_sizes[r.argmax()]})" for r in (ours, theirs)),
                f"{ours.max() / theirs.max():.2f}",
                f"{ours.max() * operations / peak:.0%} of {peak / 1e9:.0f} GFLOP/s",
            ]
        )
    header = ["Bags", "skmipl, instances/s", "torchmil", "Ratio", "Matrix-product rate"]
    return markdown_table(header, rows)


def fit_cost(cls, n_bags, size):
    """Return the seconds of a fit, and the megabytes by which data and fit raise the peak."""
    torch.set_num_threads(1)
    model = cls(device="cpu", random_state=0)
    small = make_mipl_bags(n_bags=20, bag_size=40, n_features=38, random_state=0)
    cls(max_epochs=1, device="cpu").fit(small.data, small.candidates)
    warnings.filterwarnings("ignore", ".*learnt nothing")  # the labels are random
    before = peak()
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_bags, size, 38), dtype=np.float32)
    with threadpool_limits(1):
        return seconds(partial(model.fit, X, rng.integers(5, size=n_bags))), peak() - before


def scaling():
    rows = []
    growths = {
        "1,000 to 10,000 bags of 40": [(1000, 40), (10_000, 40)],
        "150 bags of 400 to 4,000": [(150, 400), (150, 4000)],
    }
    for cls in MIPLClassifier, AutoMIPLClassifier:
        for growth, sizes in growths.items():
            costs = zip(*(in_fresh_process(fit_cost, cls, *size) for size in sizes), strict=True)
            cells = [f"{few:.0f} to {many:.0f} ({many / few:.1f} times)" for few, many in costs]
            rows.append([f"`{cls.__name__}`", growth, *cells])
    return markdown_table(["", "Growth", "Seconds", "Megabytes"], rows)


def large_table_cost(model):
    """Fit clusters of the size of Yahoo! News: 23,000 x 163, 219 classes, two candidates."""
    torch.set_num_threads(1)
    X, y = make_blobs(23_000, 163, centers=219, cluster_std=12, random_state=0)
    with threadpool_limits(1):
        elapsed = seconds(partial(model.fit, X, make_candidates(y, r=1, random_state=0)))
    return f"{peak():,.0f} MB", f"{elapsed:.0f} s", f"{np.mean(model.transduction_ == y):.3f}"


def large_table():
    neural = {"device": "cpu", "random_state": 0}
    models = {
        "PRODEN": PRODENClassifier(**neural),
        "VALEN": VALENClassifier(**neural),
        "VALEN, paper's form": VALENClassifier(form="paper", **neural),
        "PL-AGGD": PLAGGDClassifier(random_state=0),
    }
    rows = [[name, *in_fresh_process(large_table_cost, model)] for name, model in models.items()]
    return markdown_table(["", "Peak of the process", "Time", "Training labels recovered"], rows)


def distance_operations(left, right, *_, **__):
    return 2 * left[0] * right[0] * left[1]


# torch's counter does not know the matrix product inside cdist.
DISTANCES = dict.fromkeys(
    [torch.ops.aten._euclidean_dist, torch.ops.aten._cdist_forward], distance_operations
)


def mnist_cost(model, copies):
    """Fit on the training bags, repeated with noise, and predict the test bags."""
    torch.set_num_threads(1)
    task = load_task("MNIST r=1", 0)
    train, test = task.splits[0]
    bags = task.data[np.tile(train, copies)]
    if copies > 1:
        bags, rng = Bags.from_instances(bags.pack(), bags.sizes), np.random.default_rng(0)
        for bag in bags:
            bag += rng.normal(0, 0.05, bag.shape).astype(bag.dtype)
    with threadpool_limits(1):
        fitting = seconds(partial(model.fit, bags, np.tile(task.candidates[train], (copies, 1))))
        predicting = typical_seconds([partial(model.predict, task.data[test])])[0]
        megabytes = peak()
        with FlopCounterMode(display=False, custom_mapping=DISTANCES) as counter:
            model.predict(task.data[test])
    if isinstance(model, MIPLGP):
        size = sum(model._posterior_[name].size for name in ("points", "weights"))
    else:
        size = sum(parameter.numel() for parameter in model.net_.module_.parameters())
    return [
        f"{size:,}",
        f"{counter.get_total_flops() / len(test) / 1e6:.0f} M",
        f"{megabytes:,.0f} MB",
        f"{fitting:.0f} s",
        f"{1000 * predicting / len(test):.1f} ms",
    ]


def footprint():
    common = {"device": "cpu", "random_state": 0}
    cases = {
        "ELIMIPL": (ELIMIPLClassifier(**common), 1),
        "DEMIPL": (DEMIPLClassifier(**common), 1),
        "MIPLGP": (MIPLGP(**common), 1),
        "MIPLGP, ten times the bags": (MIPLGP(**common), 10),
    }
    rows = [[name, *in_fresh_process(mnist_cost, *case)] for name, case in cases.items()]
    return markdown_table(["", "Parameters", "Operations", "Peak", "Fit", "Predicting a bag"], rows)


TABLES = {
    "footprint": footprint,
    "pll-memory": large_table,
    "overhead": overhead,
    "torchmil": against_torchmil,
    "scaling": scaling,
}
