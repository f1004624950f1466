"""The data sets of the partial-label papers, and settings that they have in common."""

from typing import Any

from skmipl._utils.rules import published_name

REAL_SETS = ("Lost", "MSRCv2", "BirdSong", "Soccer Player", "Yahoo! News")


def real_set(dataset: str, among: tuple[str, ...] = REAL_SETS) -> str:
    """Return the published spelling of a data set's name."""
    return published_name(dataset, among)


def published(optimizer: str, lr: float, weight_decay: float, **settings: Any) -> dict[str, Any]:
    """Return a paper's settings, with the regularisation that is ours switched off."""
    plain = {"dropout": 0.0, "lr_schedule": "constant", "batch_size": 256}
    return plain | {"optimizer": optimizer, "lr": lr, "weight_decay": weight_decay} | settings


def fengs_settings(dataset: str | None) -> dict[str, Any]:
    """Return the settings that RC and CC share on every real set."""
    if dataset is not None:
        real_set(dataset)
    return published("adam", 0.01, 1e-4, encoder="linear", max_epochs=250)
