"""What the checkpoints of format 1 had decided, before the defaults that keep classes alive."""

from skmipl._migrations import State, migration
from skmipl._utils.rules import inherited


@migration("checkpoint of BaseAttentionClassifier")
def standardized_bags_seldom(state: State) -> None:
    """Standardise the bags only if the fit began so."""
    if state["fit"][1].standardize_bags == "auto":
        state["decided"]["settings"]["standardize_bags"] = "standardized_head" in state["objective"]


@migration("checkpoint of ProMIPLClassifier")
def had_a_plain_generator(state: State) -> None:
    """Keep that generator, and the longer and slower training that it had on vectors."""
    from skmipl._training import auto

    header, estimator, data = state["fit"]
    usual = auto.epochs(30, steps=1300)
    then = {"max_epochs": usual}
    if header.get("recipe", 1) > 1:
        then = {
            "max_epochs": auto.if_ambiguous(usual, vectors=auto.epochs(30, steps=3400)),
            "lr": auto.if_ambiguous(
                inherited(type(estimator), "_auto")["lr"],
                vectors=auto.times(0.15, auto.learning_rate),
            ),
            "head_lr_factor": auto.with_our_rate(1.0, vectors=4.0),
        }
    decided = auto.decide(estimator, data, estimator._starts_warm(), **then)
    state["decided"]["settings"] |= {name: decided[name] for name in then}
    state["decided"]["settings"]["standardize_generator"] = False


@migration("checkpoint of MIPLGP")
def was_quicker(state: State) -> None:
    """Keep the rate, the steps and the centres of that time."""
    estimator, decided = state["fit"][1], state.setdefault("decided", {})
    decided.setdefault("center_classes", "instances" if estimator.center_classes else False)
    decided["through_softplus"] = False
    if estimator.lr == "auto":
        decided["lr"] = 0.1
