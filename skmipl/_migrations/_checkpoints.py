"""What the checkpoints of format 1 had decided, which they did not record.

Those without a "recipe" in their header are from the first release, whose defaults were others.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from skmipl._migrations import AS_BUILT, State, migration


@migration("checkpoint of BaseNetworkClassifier")
def decide_as_then(state: State) -> None:
    """Choose as the first release did, which treated large candidate sets like small ones."""
    from skmipl._training.auto import decide

    header, estimator, data = state["fit"]
    state["decided"] = {"settings": {}}
    if header.get("recipe", 1) == 1:
        unambiguous = replace(data, candidates=np.zeros_like(data.candidates))
        warm = estimator._starts_warm()
        now, then = (decide(estimator, examples, warm) for examples in (data, unambiguous))
        numbers = {k: v for k, v in then.items() if isinstance(v, int | float) and v != now[k]}
        state["decided"]["settings"] |= numbers


@migration("checkpoint of BaseNetworkClassifier")
def refuse_another_frozen_encoder(state: State) -> None:
    """Refuse where the name of the file did not tell a frozen encoder from one that learns."""
    from skmipl._training.state import MismatchError

    header, estimator, _ = state["fit"]
    if "fit" not in header and not isinstance(estimator.encoder, str) and not estimator.callbacks:
        learning = sum(p.requires_grad for p in estimator.encoder.parameters())
        if learning != _n_learning(state["network"]["encoder"]):
            raise MismatchError("other parameters are frozen in it")


def _n_learning(captured: Any) -> int:
    match captured:
        case dict():
            return sum(map(_n_learning, captured.values()))
        case (_, True):  # a parameter, and whether it learns
            return 1
    return 0


@migration("checkpoint of MultiInstanceClassifier")
def learnt_each_level_alone(state: State) -> None:
    """Keep the targets that ordered classes had."""
    header, estimator, _ = state["fit"]
    if header.get("recipe", 1) == 1 and estimator.get_params().get("cumulative") == "auto":
        state["decided"]["settings"]["cumulative"] = False


@migration("checkpoint of MIPLGP")
def began_uncentred(state: State) -> None:
    """Finish without the centres that came later."""
    if state["fit"][0].get("recipe", 1) == 1:
        state["decided"] = {"center_classes": False}


@migration("checkpoint of MIPLClassifier")
def knew_only_common_evidence(state: State) -> None:
    """Scale all vectors by their ranks, and seek no rare evidence."""
    from skmipl._training.scaling import measure_gently

    header, estimator, data = state["fit"]
    if header.get("recipe", 1) == 1:
        # The first guess is among what is restored, and only a guess leads to the search.
        state["decided"]["settings"]["init"] = "uniform"
        if estimator.standardize and not estimator._starts_warm():
            shape = estimator._settings_["shape"]
            state["decided"]["moments"] = measure_gently(data.bags, shape, by_rank=True)
        if data.bags.sizes.max() > 512:  # it goes on with a part of each bag
            state["objective"] |= {"working": AS_BUILT, "selector": AS_BUILT}
