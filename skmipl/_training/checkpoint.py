"""Keep the whole state of a fit on disk, so that it can go on after it was killed."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, PrintLog
from skorch.history import History

from skmipl._migrations import FORMAT_VERSION, check_format
from skmipl._training.callbacks import EpochBar
from skmipl._training.settings import RECIPE
from skmipl._training.state import MismatchError, capture, decode, encode, plain_history, restore
from skmipl._utils import rules as rule
from skmipl._utils.files import load_torch, reporting_damage
from skmipl._utils.fingerprint import changed_parameters, fingerprint, outline_of
from skmipl._utils.messages import warn
from skmipl._utils.writing import remove_unfinished, write_whole

FOLDER = rule.instance_of(str | PathLike, "a folder's path") | rule.NONE


@dataclass(frozen=True)
class Correction:
    """A parameter that ``from_paper`` has changed since the first release, as ``_corrected``."""

    name: str
    new: Any
    old: Any = None  # if it existed
    optimizer: str | None = None  # that of from_paper, if the old value trained otherwise

    def applies_to(self, parameters: dict[str, Any]) -> bool:
        """Tell whether these are the corrected settings."""
        is_published = self.optimizer in (None, parameters.get("optimizer"))
        return is_published and parameters.get(self.name) == self.new

    def undone(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters as they were."""
        others = {name: value for name, value in parameters.items() if name != self.name}
        return others if self.old is None else parameters | {self.name: self.old}


class CheckpointFile:
    """The checkpoint of one fit. Its name is a hash, so other data or parameters get another."""

    def __init__(self, estimator: Any, *identity: Any) -> None:
        parameters = changed_parameters(estimator)
        parameters.pop("device", None)  # a fit may go on elsewhere
        self.fit = fingerprint([parameters, identity])
        folder, name = Path(estimator.checkpoint).expanduser(), type(estimator).__name__
        # Older releases named the file by the outline. The first fit that matches it takes it over.
        names, correction = [self.fit], getattr(estimator, "_corrected", None)
        if correction is not None and correction.applies_to(parameters):
            names.append(fingerprint([correction.undone(parameters), identity]))
        for hashed in names:
            self.path = folder / f"{name}-{outline_of(hashed)}.pt"
            if self.path.exists() and self._read().get("fit", self.fit) == self.fit:
                break
        else:
            hashed, self.path = self.fit, folder / f"{name}-{self.fit}.pt"
        if hashed != self.fit and correction is not None and correction.optimizer:
            warn(
                f"{self.path} was begun before from_paper took {correction.name}="
                f"{correction.new!r}. The fit goes on from it. For the corrected method, delete it."
            )
        self.recipe = self._read().get("recipe", 1) if self.path.exists() else RECIPE
        remove_unfinished(self.path)
        # A folder that cannot be written should fail now, and not after a long epoch.
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()

    def save(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint in one step."""
        # torch reports a full disk as an obscure RuntimeError, so it writes to memory.
        content = io.BytesIO()
        header = {"format": FORMAT_VERSION, "fit": self.fit, "recipe": self.recipe}
        torch.save(header | {"state": encode(state)}, content)
        write_whole(self.path, content.getbuffer())

    def load(self) -> Any:
        """Return the last state saved, or None."""
        return decode(self._read()["state"]) if self.path.exists() else None

    def _read(self) -> dict[str, Any]:
        with reporting_damage(f"The checkpoint {self.path} is damaged. Delete it to start afresh"):
            # torch does not read its checksums, and can be told to leave them all at 0.
            with zipfile.ZipFile(self.path) as archive:
                if any(member.CRC for member in archive.infolist()) and archive.testzip():
                    raise ValueError("a checksum is wrong")
            content = load_torch(self.path)
            version = content["format"]
        check_format(version, f"The checkpoint {self.path}")
        return content

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Name the file if its state does not suit the fit."""
        try:
            yield
        except MismatchError as error:
            raise ValueError(
                f"The checkpoint {self.path} belongs to another fit: {error}. Delete it to start "
                "afresh, or choose another folder."
            ) from error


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
        learning = [p.requires_grad for p in net.module_.parameters()]
        with self.file.restoring():
            restore(net.module_, state["network"], net.device)
            restore(net.criterion_, state["objective"], net.device)
            for name, callback in net.callbacks_:
                if not isinstance(callback, PrintLog | EpochBar):
                    restore(callback, state["callbacks"][name], net.device)
            # The name of an older file does not tell a frozen encoder from one that learns.
            frozen_otherwise = learning != [p.requires_grad for p in net.module_.parameters()]
            if frozen_otherwise and not net.criterion_.settings.callbacks:
                raise MismatchError("other parameters are frozen in it")
        net.history = History(state["history"])
        net.optimizer_.load_state_dict(state["optimizer"])
        net.iterator_train__rng.bit_generator.state = state["batches"]
        torch.set_rng_state(state["generators"]["cpu"])
        if (kind := net.device.type) != "cpu" and kind in state["generators"]:
            getattr(torch, kind).set_rng_state(state["generators"][kind], net.device)

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Save."""
        generators = {"cpu": torch.get_rng_state()}
        if (kind := net.device.type) in ("cuda", "mps", "xpu"):
            generators[kind] = getattr(torch, kind).get_rng_state(net.device)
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
