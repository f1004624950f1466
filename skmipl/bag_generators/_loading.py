"""From a name, a folder or a module to an ImageModel."""

import copy
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from skmipl._utils.files import refuse_pointer
from skmipl._utils.messages import import_extra
from skmipl.bag_generators._cards import IMAGENET, Moments, card_of, full_name
from skmipl.bag_generators._image_model import ImageModel, unknown_normalisation
from skmipl.bag_generators._timm import TimmModel, is_bare, load_timm_model, vouched_moments
from skmipl.bag_generators._transformers import GenericModel, OwnModel

_PREFIX = re.compile(r"^(hf[-_]hub|local-dir):")


def load_model(
    encoder: Any, recipe: str, normalization: Any, trust_remote_code: bool
) -> ImageModel:
    """Return a named model or a copy of the user's module, by the parameters of Patches."""
    moments: Any = IMAGENET if isinstance(normalization, str) else None
    if not isinstance(normalization, str | None):
        moments = tuple(map(tuple, np.reshape(normalization, (2, 3)).tolist()))
    if isinstance(encoder, nn.Module):
        return _wrap(copy.deepcopy(encoder), recipe, moments)
    name = full_name(os.fspath(encoder))
    load = _load if Path(_PREFIX.sub("", name)).is_dir() else _load_once
    return load(name, recipe, moments, trust_remote_code)


def _wrap(module: Any, recipe: str, moments: Moments | None) -> ImageModel:
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError("The encoder has lazy layers without weights. Run it once first.")
    of_timm, card = recipe != "generic" and hasattr(module, "pretrained_cfg"), None
    if of_timm and recipe == "own":
        settings = module.pretrained_cfg
        card = card_of(str(settings.get("hf_hub_id") or settings.get("file") or ""), settings)
        is_stated = not is_bare(module) and {"mean", "std"} <= set(settings)
        if not (moments or card or is_stated or vouched_moments(module)):
            raise unknown_normalisation("its weights are not those that timm's settings describe")
    (model := (TimmModel if of_timm else ImageModel)(module)).prescribe(card, moments)
    return model


def _load(given: str, recipe: str, moments: Moments | None, trust_remote_code: bool) -> ImageModel:
    """Load a model by the library that wrote it."""
    configs, name = import_extra("transformers", "slides").PretrainedConfig, _PREFIX.sub("", given)
    repository, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
    card = card_of(repository, {})
    try:
        for weights in Path(name).glob("*model*.safetensors"):
            refuse_pointer(weights)
        config = configs.get_config_dict(repository, revision=revision or None)[0]
        of_timm = given != name or "architecture" in config
        settings = config.get("pretrained_cfg", config)
        card = card_of(repository, settings | {"architecture": config.get("architecture")})
        card = card if card and recipe == "own" and of_timm == (card.timm is not None) else None
        with torch.random.fork_rng([]):
            if of_timm:
                model: ImageModel = load_timm_model(name, config, card)
                is_stated = {"mean", "std"} <= set(settings)
            else:
                kind = GenericModel if recipe == "generic" else OwnModel
                model = kind(name, trust_remote_code, needs_processor=not (card or moments))
                is_stated = model.states_normalisation
    except (MemoryError, Warning):
        raise
    except Exception as error:  # each library, and each format of weights, has its own
        is_gated = (card and card.is_gated and isinstance(error, OSError)) or "gated" in str(error)
        access = (
            f" It is gated: ask for access at https://huggingface.co/{repository}, and once that "
            "is granted run 'hf auth login' or set HF_TOKEN."
        )
        raise ValueError(
            f"Cannot load encoder {given!r}, which should name a transformers or timm image model, "
            f"or a folder that holds one.{access * (is_gated and not Path(name).is_dir())} "
            f"{error!s:.1200}"
        ) from error
    if recipe == "own" and not (is_stated or card or moments):
        raise unknown_normalisation("its files do not state it")
    model.prescribe(card, moments)
    return model


_load_once = lru_cache(1)(_load)  # a search transforms many times
