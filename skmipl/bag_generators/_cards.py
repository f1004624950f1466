"""What the cards of pathology encoders prescribe beyond their configurations."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

Moments = tuple[tuple[float, ...], tuple[float, ...]]  # the mean and spread of red, green and blue

IMAGENET: Moments = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HALVES: Moments = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
_OPTIMUS: Moments = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)

# Layers are named, since timm may be absent.
_SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU"}
_SCALED, _ANY_SIZE = {"init_values": 1e-5}, {"dynamic_img_size": True}
_UNI2: dict[str, Any] = {"img_size": 224, "patch_size": 14, "depth": 24, "num_heads": 24}
_UNI2 |= {"embed_dim": 1536, "mlp_ratio": 2.66667 * 2, "num_classes": 0, "no_embed_class": True}
_UNI2 |= {"reg_tokens": 8, **_SCALED, **_ANY_SIZE}
_KAIKO = "1aurent/vit_{}.kaiko_ai_towards_large_pathology_fms".format


@dataclass(frozen=True)
class Card:
    """One model. Its embedding is the class token, and perhaps the mean of the patch tokens too."""

    repository: str
    moments: Moments
    timm: dict[str, Any] | None = field(default_factory=dict)  # None for one of transformers
    adds_mean: bool = False
    is_gated: bool = False
    side: int | None = None
    tag: str | None = None  # by which its configuration gives it away


_VIRCHOW = partial(Card, moments=IMAGENET, timm=_SWIGLU, adds_mean=True, is_gated=True)
CARDS = {
    "uni": Card("MahmoodLab/UNI", IMAGENET, _SCALED | _ANY_SIZE, is_gated=True, tag="uni_mass100k"),
    "uni2": Card("MahmoodLab/UNI2-h", IMAGENET, _UNI2 | _SWIGLU, is_gated=True),
    "virchow": _VIRCHOW("paige-ai/Virchow", tag="virchow_v1"),
    "virchow2": _VIRCHOW("paige-ai/Virchow2", tag="virchow_v2"),
    "h-optimus-0": Card("bioptimus/H-optimus-0", _OPTIMUS, _SCALED, is_gated=True),
    "h-optimus-1": Card("bioptimus/H-optimus-1", _OPTIMUS, _SCALED, is_gated=True),
    "gigapath": Card("prov-gigapath/prov-gigapath", IMAGENET, is_gated=True),
    "phikon": Card("owkin/phikon", IMAGENET, None),
    "phikon-v2": Card("owkin/phikon-v2", IMAGENET, None),
    "midnight": Card("kaiko-ai/midnight", _HALVES, None, adds_mean=True, side=224),
    "kaiko-vits16": Card(_KAIKO("small_patch16_224"), _HALVES, _ANY_SIZE),
    "kaiko-vits8": Card(_KAIKO("small_patch8_224"), _HALVES, _ANY_SIZE),
    "kaiko-vitb16": Card(_KAIKO("base_patch16_224"), _HALVES, _ANY_SIZE),
    "kaiko-vitb8": Card(_KAIKO("base_patch8_224"), _HALVES, _ANY_SIZE),
    "kaiko-vitl14": Card(_KAIKO("large_patch14_reg4_dinov2"), _HALVES, _ANY_SIZE, side=224),
}


def full_name(name: str) -> str:
    """Return the repository that a short name stands for. A folder of that name comes first."""
    card = None if Path(name).is_dir() else CARDS.get(name.casefold())
    return card.repository if card else name


def card_of(name: str, settings: dict[str, Any]) -> Card | None:
    """Recognise a model by its repository, by the name of its folder, or by timm's settings."""
    tag = settings.get("tag")
    names = {name, str(tag), f"{settings.get('architecture')}.{tag}"}
    if name and (folder := Path(name)).is_dir():
        folder = folder.absolute()
        if folder.parent.name == "snapshots":  # in the hub's cache
            folder = folder.parents[1]
        names |= {folder.name, folder.name.removeprefix("models--").replace("--", "/")}
    names = {name.casefold() for name in names}
    for short, card in CARDS.items():
        known = short, card.tag or short, card.repository, card.repository.partition("/")[2]
        if names & {name.casefold() for name in known}:
            return card
    return None
