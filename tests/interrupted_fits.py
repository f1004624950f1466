"""Fits to interrupt halfway. stored/make.py keeps their checkpoints, and what they went on to.

None has dropout, whose random masks differ between kinds of processor.
"""

import numpy as np
import torch
from helpers import ALL_CLASSIFIERS, haystack, quick, small_bags
from skorch.callbacks import LRScheduler

import skmipl

SMALL = {"embedding_dim": 4, "auxiliary_dim": 4, "label_dim": 2, "n_draws": 4, "queue_size": 4}
LONG = {"max_epochs": 8, "batch_size": 10, "dropout": 0.0, "lr": 0.02}
SHRINKAGE = 0.5


def fit_of(cls, **changes):
    if cls is skmipl.MIPLGP:
        return quick(cls, max_iter=6, update_every=1, n_inducing=9, batch_size=20, n_draws=4)
    return quick(cls, **{k: v for k, v in (SMALL | LONG).items() if hasattr(cls, k)} | changes)


def own_encoder(n_features):
    layer = torch.nn.Linear(n_features, 4, bias=False)
    layer.weight.data = torch.arange(4.0 * n_features).remainder(5).view(4, -1) / 4 - 0.5
    return torch.nn.Sequential(layer, torch.nn.BatchNorm1d(4), torch.nn.Tanh())


def fits(n_features):
    elimipl, single = skmipl.ELIMIPLClassifier, skmipl.SinglePositiveClassifier
    return {cls.__name__: fit_of(cls) for cls in ALL_CLASSIFIERS if hasattr(cls, "checkpoint")} | {
        "calibrated": fit_of(skmipl.MIPLClassifier, calibration_fraction=0.4, max_epochs=4),
        "early stopping": fit_of(elimipl, early_stopping=True, validation_fraction=0.3),
        "scheduler": fit_of(elimipl, callbacks=[LRScheduler("StepLR", step_size=3, gamma=0.5)]),
        "own encoder": fit_of(elimipl, encoder=own_encoder(n_features), max_bag_instances=3),
        "class weights": fit_of(elimipl, class_weight="balanced", optimizer="nesterov"),
        "purified": fit_of(skmipl.PRODENClassifier, stream_purify=True, purify_deadline=0.8),
        "stored targets": fit_of(skmipl.DASMClassifier, targets="epoch"),
        "graph": fit_of(skmipl.VALENClassifier, form="paper"),
        "role": fit_of(single, loss="role", expected_labels=2),
        "em-apl": fit_of(single, loss="em-apl", warmup_fraction=0.25),
    }


def results(model, X):
    names = "label_distributions_", "loss_curve_", "length_scale_"
    fitted = {name: np.asarray(getattr(model, name)) for name in names if hasattr(model, name)}
    return fitted | {"predict_proba": model.predict_proba(X)}


def published_fits():
    """Return fits whose ``from_paper`` was corrected after format 1."""
    short = {"max_epochs": 6, "random_state": 0, "device": "cpu"}
    small = short | {"embedding_dim": 4, "dropout": 0.0}
    tiny = small | {"attention_dim": 4, "auxiliary_dim": 4}
    process = {"max_iter": 6, "update_every": 1, "random_state": 0, "device": "cpu"}
    return {
        "CDL": skmipl.CDLClassifier.from_paper("Birdsong", attention_dim=4, **small),
        "ELIMIPL": skmipl.ELIMIPLClassifier.from_paper("Birdsong", attention_dim=4, **small),
        "FastMIPL": skmipl.FastMIPLClassifier.from_paper("Birdsong", hidden_dims=(4,), **small),
        "MIPLGP": skmipl.MIPLGP.from_paper("Birdsong", n_inducing=9, **process),
        "RGMIL": skmipl.RGMILClassifier.from_paper("MMNIST", encoder="linear", **small),
        "VALEN": skmipl.VALENClassifier.from_paper("Lost", **short),
        "large sets": skmipl.FastMIPLClassifier(**small),
        "ProMIPL": skmipl.ProMIPLClassifier.from_paper("Birdsong", **tiny),
        "ProMIPL, large sets": skmipl.ProMIPLClassifier(**tiny | {"max_epochs": "auto"}),
        "ELIMIPL on digits": skmipl.ELIMIPLClassifier.from_paper("MNIST", attention_dim=4, **small),
        "ELIMIPL on clothes": skmipl.ELIMIPLClassifier.from_paper(
            "FMNIST", attention_dim=4, **small
        ),
    }


def coarse(bags):
    """Round, so that an archive stays small."""
    return [np.round(bag).astype(np.float32) for bag in bags]


def decided_fits():
    """Return fits, with their X and y, whose data makes a default take another course."""
    bags, candidates, target = small_bags(sizes=[3, 4] * 12)
    bags, rng = coarse(bags), np.random.default_rng(0)
    large_sets = (rng.random((24, 6)) < 0.5) | np.eye(6, dtype=bool)[target]
    images = [np.resize(bag, (len(bag), 1, 16, 16)) for bag in bags]
    wide, rare = haystack(12, 4, 65), haystack(6, 520, 2)
    big = [np.resize(bag, (520, bag.shape[1])) for bag in bags[:6]]
    short = {"max_epochs": 6, "dropout": 0.0, "embedding_dim": 4, "augmentation": None}
    mipl = quick(skmipl.MIPLClassifier, **short)
    whole = short | {"instance_dropout": 0.0}
    return {
        "usual": (mipl, bags, candidates),
        "wide": (mipl, coarse(wide[0]), wide[1]),
        "big bags": (mipl, big, target[:6]),
        "rare evidence": (mipl, coarse(rare[0]), rare[1]),
        "centred": (fit_of(skmipl.MIPLGP), bags, candidates),
        "levels": (quick(skmipl.RGMILClassifier, ordered=True, **short), bags, target),
        "large sets": (quick(skmipl.FastMIPLClassifier, **whole), bags, large_sets),
        "large sets of images": (
            quick(skmipl.MIPLMAClassifier, attention_dim=2, **whole),
            images,
            large_sets,
        ),
        "function": (quick(skmipl.CCClassifier, **short | {"augmentation": shrunk}), bags, target),
        "module": (
            quick(skmipl.CCClassifier, encoder=own_encoder(bags[0].shape[1]), **short),
            bags,
            candidates,
        ),
    }


def shrunk(instances):
    return instances * SHRINKAGE
