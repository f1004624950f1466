"""Keep the whole state of a fit on disk, so that it can go on after it was killed."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, PrintLog
from skorch.history import History

from skmipl._core.classifier import TrainingSet
from skmipl._migrations import FORMAT_VERSION, check_format, lineage, upgrade
from skmipl._migrations._checkpoint_names import earlier_checkpoints
from skmipl._training.callbacks import EpochBar
from skmipl._training.state import MismatchError, capture, decode, encode, plain_history, restore
from skmipl._utils import rules as rule
from skmipl._utils.files import load_torch, reporting_damage
from skmipl._utils.fingerprint import changed_parameters, fingerprint
from skmipl._utils.writing import remove_unfinished, write_whole

FOLDER = rule.instance_of(str | PathLike, "a folder's path") | rule.NONE


class CheckpointFile:
    """The checkpoint of one fit. Its name is a hash, so other data or parameters get another.

    ``decided`` holds what the fit chose when it began, such as its defaults and its scaling. It is
    saved with each state, so that a release with other defaults still finishes the same fit.
    """

    def __init__(self, estimator: Any, data: TrainingSet, *identity: Any) -> None:
        self.fit = fingerprint([changed_parameters(estimator), data, *identity])
        folder, cls = Path(estimator.checkpoint).expanduser(), type(estimator)
        self.path = folder / f"{cls.__name__}-{self.fit}.pt"
        kept: dict[str, Any] = {}
        if not self.path.exists():
            earlier = earlier_checkpoints(folder, estimator, (data, *identity))
            # The first fit that matches such a file takes it over.
            ours = (e for e in earlier if (c := _read(e[0]))["format"] < 2 or c["fit"] == self.fit)
            self.path, kept = next(ours, (self.path, kept))
        self.state: dict[str, Any] = {}
        if self.path.exists():
            content = _read(self.path)
            names = [f"checkpoint of {name}" for name in lineage(cls)]
            state = decode(content["state"]) | {"fit": (content, estimator, data)}
            with self.restoring():
                self.state = upgrade(state, content["format"], names, str(self.path))
            del self.state["fit"]
        self.decided: dict[str, Any] = self.state.pop("decided", {})
        self.decided.get("settings", {}).update(kept)
        remove_unfinished(self.path)
        # A folder that cannot be written should fail now, and not after a long epoch.
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()

    def save(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint in one step."""
        # torch reports a full disk as an obscure RuntimeError, so it writes to memory.
        content, whole = io.BytesIO(), encode(state | {"decided": self.decided})
        torch.save({"format": FORMAT_VERSION, "fit": self.fit, "state": whole}, content)
        write_whole(self.path, content.getbuffer())

    def load(self) -> dict[str, Any]:
        """Hand over the state that was found, which is empty for a new fit."""
        state, self.state = self.state, {}
        return state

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


def _read(path: Path) -> dict[str, Any]:
    with reporting_damage(f"The checkpoint {path} is damaged. Delete it to start afresh"):
        # torch does not read its checksums, and can be told to leave them all at 0.
        with zipfile.ZipFile(path) as archive:
            if any(member.CRC for member in archive.infolist()) and archive.testzip():
                raise ValueError("a checksum is wrong")
        content = load_torch(path)
        version = content["format"]
    check_format(version, f"The checkpoint {path}")
    return content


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
        if not (state := self.file.load()):
            return
        with self.file.restoring():
            restore(net.module_, state["network"], net.device)
            restore(net.criterion_, state["objective"], net.device)
            for name, callback in net.callbacks_:
                if not isinstance(callback, PrintLog | EpochBar):
                    restore(callback, state["callbacks"][name], net.device)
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
        state = {
            "history": plain_history(net.history),
            "network": capture(net.module_),
            "objective": capture(net.criterion_),
            "optimizer": net.optimizer_.state_dict(),
            "batches": net.iterator_train__rng.bit_generator.state,
            "callbacks": callbacks,
            "generators": generators,
        }
        self.file.save(state)
