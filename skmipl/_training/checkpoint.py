"""Keep the whole state of a fit on disk, so that it can go on after it was killed."""

import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, PrintLog
from skorch.history import History

from skmipl import _rules as rule
from skmipl._estimator import FORMAT_VERSION, check_format
from skmipl._files import load_torch, reporting_damage
from skmipl._fingerprint import changed_parameters, fingerprint
from skmipl._training.state import capture, decode, encode, plain_history, restore
from skmipl._writing import replacing

FOLDER = rule.instance_of(str | PathLike, "a folder's path") | rule.NONE


class CheckpointFile:
    """The checkpoint of one fit. Its name is a hash, so other data or parameters get another."""

    def __init__(self, estimator: Any, *identity: Any) -> None:
        parameters = changed_parameters(estimator)
        parameters.pop("device", None)  # a fit may go on elsewhere
        name = f"{type(estimator).__name__}-{fingerprint([parameters, identity])}.pt"
        self.path = Path(estimator.checkpoint).expanduser() / name
        for abandoned in self.path.parent.glob(f"{name}.*.partial"):
            abandoned.unlink(missing_ok=True)
        # A folder that cannot be written should fail now, and not after a long epoch.
        self.path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.path.parent).close()

    def save(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint in one step."""
        with replacing(self.path) as file:
            torch.save({"format": FORMAT_VERSION, "state": encode(state)}, file)

    def load(self) -> Any:
        """Return the last state saved, or None."""
        if not self.path.exists():
            return None
        with reporting_damage(f"The checkpoint {self.path} is damaged. Delete it to start afresh"):
            content = load_torch(self.path)
            version, state = content["format"], content["state"]
        check_format(version, f"The checkpoint {self.path}")
        return decode(state)


def first_seed(estimator: Any) -> rule.Seed:
    """Return ``random_state``. A fit that may be resumed needs a seed that it can find again."""
    unseeded = estimator.random_state is None and estimator.checkpoint is not None
    return 0 if unseeded else estimator.random_state


class Resume(Callback):
    """Restore the net before training, and save it after each epoch. It has to come last."""

    def __init__(self, file: CheckpointFile) -> None:
        self.file = file

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Go back to the last epoch that was saved."""
        if (state := self.file.load()) is None:
            return
        net.history = History(state["history"])
        restore(net.module_, state["network"], net.device)
        restore(net.criterion_, state["objective"], net.device)
        net.optimizer_.load_state_dict(state["optimizer"])
        net.iterator_train__rng.bit_generator.state = state["batches"]
        for name, callback in net.callbacks_:
            restore(callback, state["callbacks"].get(name, {}), net.device)
        torch.set_rng_state(state["generators"]["cpu"])
        if net.device.type == "cuda" and "cuda" in state["generators"]:
            torch.cuda.set_rng_state(state["generators"]["cuda"], net.device)

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Save."""
        generators = {"cpu": torch.get_rng_state()}
        if net.device.type == "cuda":
            generators["cuda"] = torch.cuda.get_rng_state(net.device)
        callbacks = {name: capture(c) for name, c in net.callbacks_ if not isinstance(c, PrintLog)}
        self.file.save(
            {
                "history": plain_history(net.history),
                "network": capture(net.module_),
                "objective": capture(net.criterion_),
                "optimizer": net.optimizer_.state_dict(),
                "batches": net.iterator_train__rng.bit_generator.state,
                "callbacks": callbacks,
                "generators": generators,
            }
        )
