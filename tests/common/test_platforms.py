"""The documented limits of Apple's MPS and of NumPy 1 on Windows, imposed on this machine."""

import sys

import numpy as np
import pytest
import torch
from helpers import (
    ALL_SINGLE,
    brief,
    each_classifier,
    examples_for,
    outputs,
    quick,
    small_bags,
)
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import skmipl
from skmipl._training import batches, runtime
from skmipl.mipl._miplgp_fit import _check_memory
from skmipl.nn._devices import CPU, is_mps
from skmipl.nn._portable import adaptive_pool

X, S, TARGET = small_bags()
IMAGES = [np.resize(bag, (len(bag), 1, 19, 18)) for bag in X]
ON_THE_HOST = {"lift_fresh", "detach"}  # how an array of NumPy comes and goes
COPIES = {"_to_copy", "copy_"}
BY_LONG_INDEX = {"scatter", "scatter_reduce", "scatter_add", "gather", "index_copy", "index_fill"}


class RefuseWhatOthersLack(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, result = operation.overloadpacket.__name__, operation(*args, **kwargs or {})
        dtypes = {x.dtype for x in tree_leaves((args, kwargs, result)) if torch.is_tensor(x)}
        narrows = name in COPIES and result.dtype != torch.float64  # torch does that on the host
        assert torch.float64 not in dtypes or name in ON_THE_HOST or narrows, f"float64 in {name}"
        assert torch.int32 not in dtypes or name.strip("_") not in BY_LONG_INDEX, f"int32 in {name}"
        if "adaptive" in name and "backward" not in name:
            sides = zip(args[0].shape[-2:], result.shape[-2:], strict=True)
            assert all(n_in % n_out == 0 for n_in, n_out in sides), "sizes that do not divide"
        return result


@pytest.fixture
def as_mps(monkeypatch):
    """Have the package take the CPU for Apple's GPU."""
    for name, module in list(sys.modules.items()):
        if name.startswith("skmipl.") and vars(module).get("is_mps") is is_mps:
            monkeypatch.setattr(module, "is_mps", lambda device: True)


@pytest.fixture
def short_integers(monkeypatch):
    """Have NumPy count in 32 bits unless it is told otherwise."""
    arange = np.arange

    def short(*args, **kwargs):
        values = arange(*args, **kwargs)
        return values.astype(np.int32) if values.dtype == int and not kwargs else values

    monkeypatch.setattr(np, "arange", short)


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        ("float64", lambda: torch.ones(2).double()),
        ("int32", lambda: torch.ones(2).gather(0, torch.zeros(1, dtype=torch.int32))),
        ("divide", lambda: functional.adaptive_avg_pool2d(torch.ones(1, 1, 5, 5), 4)),
    ],
)
def test_the_guard_notices(cause, call):
    with pytest.raises(AssertionError, match=cause), RefuseWhatOthersLack():
        call()


def assert_works_within_the_limits(model, bags):
    examples, y = examples_for(type(model), bags, S, TARGET)
    with RefuseWhatOthersLack():
        found = outputs(model.fit(examples, y, sample_weight=np.linspace(1, 2, len(y))), examples)
    assert found["predict_proba"].dtype == np.float64
    assert np.isfinite(found["predict_proba"]).all()


@each_classifier("device", "max_epochs", among=ALL_SINGLE)
@pytest.mark.usefixtures("as_mps", "short_integers")
def test_a_whole_fit_and_every_output_keep_within_the_limits(cls):
    assert_works_within_the_limits(brief(cls, class_weight="balanced"), X)


@pytest.mark.parametrize(
    ("model", "bags"),
    [
        (quick(skmipl.VALENClassifier, form="paper"), X),
        (quick(skmipl.SMILEClassifier, max_epochs=1), IMAGES),
        (skmipl.RGMILClassifier.from_paper("MMNIST", max_epochs=1, device="cpu"), IMAGES),
    ],
    ids=["graph", "thumbnails", "pooling encoder"],
)
@pytest.mark.usefixtures("as_mps", "short_integers")
def test_so_do_the_forms_with_other_operations(model, bags):
    assert_works_within_the_limits(model, bags)


@pytest.mark.parametrize("options", [{"calibration_fraction": 0.5}, {"early_stopping": True}])
@pytest.mark.usefixtures("as_mps", "short_integers")
@pytest.mark.filterwarnings("ignore:.*learnt nothing")
def test_so_does_calibration_on_held_out_bags(options):
    bags, candidates, _ = small_bags(sizes=[2, 3] * 30)
    model = quick(skmipl.MIPLClassifier, max_epochs=2, validation_fraction=0.5, **options)
    with RefuseWhatOthersLack():
        assert np.isfinite(model.fit(bags, candidates).predict_proba(bags)).all()


def test_so_does_a_pretrained_encoder(request):
    generator = skmipl.Patches(encoder=nn.AdaptiveAvgPool2d(2), resize=5, device="cpu")
    images = np.random.default_rng(0).random((1, 15, 15, 3))
    expected = generator.transform(images)[0]
    request.getfixturevalue("as_mps")
    with RefuseWhatOthersLack():
        assert_allclose(generator.transform(images)[0], expected, atol=1e-6)


@pytest.mark.parametrize("size", [1, 4, 16, (3, 20), (None, 2)])
@pytest.mark.usefixtures("as_mps")
def test_pooling_by_products_is_that_of_torch(size):
    images = torch.rand(2, 3, 7, 10)
    expected = functional.adaptive_avg_pool2d(images, size)
    with RefuseWhatOthersLack():
        torch.testing.assert_close(adaptive_pool(images, size), expected)


def test_a_gaussian_process_leaves_a_device_without_double_precision(request):
    model = quick(skmipl.MIPLGP, max_iter=1)
    expected = model.fit(X, S).predict_proba(X)
    request.getfixturevalue("as_mps")
    with pytest.warns(UserWarning, match="no double precision.*Using the CPU"):
        model.fit(X, S)
    with pytest.warns(UserWarning, match="no double precision.*Using the CPU"):
        assert_array_equal(model.predict_proba(X), expected)


def test_the_generator_of_mps_is_seeded_and_then_restored(monkeypatch):
    generator, make = torch.Generator().manual_seed(1), torch.Generator
    before = generator.get_state()
    monkeypatch.setattr(runtime, "Generator", lambda device: make())
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: generator.get_state())
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, _: generator.set_state(state))
    with runtime.seeded(7, torch.device("mps")):
        assert generator.initial_seed() == 7
    assert torch.equal(generator.get_state(), before)


def test_a_need_for_memory_does_not_overflow():
    with pytest.raises(MemoryError, match=r"needs about 104,000\.0 GB"):
        _check_memory(np.int32(10**6), 3, CPU, "n_inducing")


def test_streamed_batches_give_the_same_model_as_resident_ones(monkeypatch):
    expected = quick(skmipl.ELIMIPLClassifier, batch_size=5).fit(X, S).predict_proba(X)
    monkeypatch.setattr(batches, "RESIDENT_BYTES", 0)
    assert_array_equal(
        quick(skmipl.ELIMIPLClassifier, batch_size=5).fit(X, S).predict_proba(X), expected
    )
