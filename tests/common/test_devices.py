import pickle
import subprocess
import sys
from contextlib import nullcontext

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    ALL_CLASSIFIERS,
    ALL_SINGLE,
    SINGLE,
    each_classifier,
    examples_for,
    quick,
    seeded,
    small_bags,
    untrained_net,
    write_folder,
)
from numpy.testing import assert_allclose, assert_array_equal
from pretend_gpu import Rules, pretend_gpus
from sklearn.base import clone
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from skmipl import AutoMIPLClassifier, ELIMIPLClassifier, MIPLClassifier, VALENClassifier
from skmipl._command import main
from skmipl._evidence.folds import explain_together
from skmipl._training import batches
from skmipl._training.scaling import Scaling, measure_gently
from skmipl._utils.parallel import run_each
from skmipl.bags import Bags
from skmipl.nn import Segments
from skmipl.nn._devices import free_bytes, resolve_device
from skmipl.study import load_model

X, S, TARGET = small_bags()
# Large bags whose summaries say nothing, so that the default classifier turns to its networks.
HIDDEN = np.random.default_rng(0).normal(size=(12, 400, 65)).astype(np.float32), np.arange(12) % 2
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture
def cuda():
    """A real GPU if there is one, and otherwise one that enforces its rules."""
    with nullcontext() if torch.cuda.is_available() else pretend_gpus():
        yield torch.device("cuda", 0)


class RefuseMixedDevices(TorchDispatchMode):
    """The meta device forgives some CPU operands that CUDA would not."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        operands = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x) and x.ndim]
        assert len({x.device for x in operands}) <= 1, operation
        if operation is torch.ops.aten._to_copy.default and operands and operands[0].is_cpu:
            waits = str(kwargs.get("device")) == "meta" and not kwargs.get("non_blocking")
            assert not waits, "a blocking copy to the device"
        if "dirichlet" in operation.__name__:  # it has kernels for CUDA, but none for meta
            return torch.empty_like(args[0])
        return operation(*args, **kwargs or {})


def test_the_guard_notices_a_cpu_operand():
    with pytest.raises(AssertionError), RefuseMixedDevices():
        torch.zeros(3, device="meta").index_select(0, torch.tensor([0]))
    with pytest.raises(AssertionError, match="blocking"), RefuseMixedDevices():
        torch.zeros(3).to("meta")


def assert_steps_stay_on_the_device(model, images):
    """Step on the meta device, from the start and from the state after a real fit."""
    bags = [np.ones((len(bag), 1, 16, 16)) for bag in X] if images else X
    bags, y = examples_for(type(model), bags, S, TARGET)
    trained = clone(model).fit(bags, y).net_
    net, dataset = untrained_net(model, bags, y, np.arange(1, 13), device="meta")
    if hasattr(trained.criterion_, "graph"):  # SMILE builds it from values, before training
        trained.criterion_.data = trained.criterion_.batches_from = dataset
        net.set_params(module=trained.module_, criterion=trained.criterion_)
    for _ in range(2):
        with RefuseMixedDevices():
            batch = next(iter(net.get_iterator(dataset, training=True)))
            net.on_batch_end(net, batch, training=True, **(step := net.train_step(batch)))
        assert step["loss"].is_meta
        assert all(buffer.is_meta for buffer in net.criterion_.buffers())
        trained.criterion_.data = trained.criterion_.batches_from = dataset
        net.set_params(module=trained.module_, criterion=trained.criterion_)


# Methods that draw no views of their own treat images as MIPLClassifier does.
STEPS = [
    (cls, False) for cls in ALL_SINGLE if hasattr(cls, "device") and hasattr(cls, "max_epochs")
]
STEPS += [
    (cls, True)
    for cls, _ in STEPS
    if cls is MIPLClassifier
    or any(hasattr(cls, n) for n in ("strong_augmentation", "stream_purify"))
    or cls.__module__ == "skmipl.spmll"
]


@pytest.mark.parametrize(("cls", "images"), STEPS)
@pytest.mark.untraced
def test_a_training_step_stays_on_its_device_and_reads_nothing_back(cls, images):
    purify = {"stream_purify": images} if hasattr(cls, "stream_purify") else {}
    start = {"init": "uniform"} if hasattr(cls, "init") else {}  # a first stage reads the values
    assert_steps_stay_on_the_device(quick(cls, class_weight="balanced", **purify, **start), images)


def test_so_does_the_other_form_of_valen():
    assert_steps_stay_on_the_device(quick(VALENClassifier, form="paper"), images=False)


@each_classifier("device")
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_gpu_stops_a_fit_but_not_a_prediction(cls):
    with pytest.raises(ValueError, match="device='cuda' is not available"):
        quick(cls, device="cuda").fit(X, S)
    model = quick(cls).fit(X, S)
    expected = model.predict_proba(X)
    opened = pickle.loads(pickle.dumps(model.set_params(device="cuda")))
    with pytest.warns(UserWarning, match="Using the CPU"):
        assert_array_equal(opened.predict_proba(X), expected)


@needs_cuda
@each_classifier("device", "max_epochs")
def test_cuda_learns_and_leaves_its_generator_alone(cls):
    bags, candidates, target = small_bags(sizes=[3, 8, 5, 4] * 30)
    before = torch.cuda.get_rng_state()
    model = seeded(cls, device="auto").fit(bags, candidates)
    assert model.net_.criterion_.label_weights.is_cuda
    assert torch.equal(torch.cuda.get_rng_state(), before)
    assert model.score(bags, target) >= 0.9


def test_the_rules_of_cuda_are_enforced(cuda):
    there = torch.ones(3).to(cuda) * 2
    with pytest.raises(RuntimeError, match="same device"):
        there + torch.ones(3)
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()
    assert there[torch.tensor([1])].cpu().numpy().tolist() == [2]


@each_classifier("device", among=ALL_CLASSIFIERS)
def test_a_model_from_a_gpu_predicts_the_same_on_the_cpu(cls, cuda):
    data = examples_for(cls, X, S, TARGET)
    model = quick(cls, device="auto").fit(*data)
    assert not hasattr(model, "net_") or model.net_.criterion_.label_weights.is_cuda
    opened = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert_allclose(opened.predict_proba(data[0]), model.predict_proba(data[0]), atol=1e-5)


@pytest.mark.parametrize("resident", [False, True])
def test_the_default_classifier_finds_rare_evidence_on_a_gpu(resident, cuda, monkeypatch):
    if not resident:
        monkeypatch.setattr(batches, "free_bytes", lambda device: 0)
    bags, target = HIDDEN
    model = AutoMIPLClassifier(max_epochs=4, cv=2, device="cuda", random_state=0).fit(bags, target)
    proba, scores = model.explain(bags)
    assert all(net.net_.criterion_.label_weights.is_cuda for net in model.estimators_["network"])
    assert_allclose(model.set_params(device="cpu").predict_proba(bags), proba, atol=1e-4)
    assert_allclose(model.instance_scores(bags), scores, atol=1e-3)


def test_the_commands_run_on_a_gpu(cuda, tmp_path):
    folder = str(write_folder(tmp_path / "bags", HIDDEN[0], np.eye(2, dtype=int)[HIDDEN[1]]))
    run = str(tmp_path / "run")
    fit = ["fit", folder, "--labels", "labels.csv", "--out", run, "--param", "max_epochs=1"]
    assert main([*fit, "--device", "cuda", "--quiet"]) in (0, 1)
    assert "network" in load_model(run).model.estimator_.estimators_
    found = []
    for device in "cuda", "cpu":
        out = tmp_path / device
        assert main(["predict", run, folder, "--out", str(out), "--device", device, "--quiet"]) < 2
        found.append(pd.read_csv(out / "predictions.csv").select_dtypes(float))
    assert found[0].shape[1] >= 2
    assert_allclose(*found, atol=1e-3)


@pytest.mark.parametrize("shape", [(3,), (70,), (2, 5, 5)])
@pytest.mark.parametrize("dtype", ["f2", "f8", "u2"])
def test_a_gpu_scales_as_the_host_does(shape, dtype, cuda):
    values = (3 + np.random.default_rng(0).poisson(2, (300, *shape))).astype(dtype)  # with ties
    scaling = Scaling(shape, *measure_gently(Bags([values[:100]]), shape))
    for scaled in scaling(values, device=cuda), scaling.quickly(values, cuda):
        assert scaled.is_cuda
        assert_allclose(scaled.cpu().numpy(), scaling.apply(values), atol=1e-5)


def test_instances_are_sent_once_and_as_they_are_stored():
    bags = np.random.default_rng(0).normal(size=(12, 200, 512)).astype(np.float16)
    with pretend_gpus() as traffic:
        model = quick(MIPLClassifier, device="cuda").fit(bags, S)
        assert bags.nbytes < traffic.pop("cuda:0") < 1.2 * bags.nbytes
        explain_together([model] * 3, Bags(bags), "cuda")
        assert bags.nbytes < traffic.pop("cuda:0") < 1.2 * bags.nbytes


def test_parallel_calls_take_the_gpus_in_turn_and_share_their_memory():
    def where(device):
        with Rules():
            return (device := resolve_device(device)).index, free_bytes(device)

    with pretend_gpus(free_bytes=600), joblib.parallel_config("threading"):
        found = dict(run_each(where, ["auto", "cuda", "auto", "cuda:0"], [()] * 4, n_jobs=4))
        assert where("auto") == (0, 600)
    assert [found[n] for n in range(4)] == [(0, 300), (1, 300), (0, 300), (0, 300)]


@needs_cuda
def test_cuda_models_open_with_the_gpu_hidden(tmp_path, monkeypatch):
    classes = [cls for cls in SINGLE if hasattr(cls, "device")] + [AutoMIPLClassifier]
    models = [quick(cls, device="auto").fit(X, S) for cls in classes]
    (tmp_path / "in").write_bytes(pickle.dumps((models, X)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = (
        "import pickle, numpy; models, X = pickle.load(open('in', 'rb'));"
        "numpy.save('out', [[m.predict_proba(X), m.label_distributions_] for m in models])"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = [[model.predict_proba(X), model.label_distributions_] for model in models]
    assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-4)


@each_classifier("mixed_precision", among=ALL_SINGLE)
def test_mixed_precision_changes_a_model_only_a_little(cls):
    data = examples_for(cls, X, S, TARGET)
    full, mixed = (quick(cls, mixed_precision=flag, lr=1e-3).fit(*data) for flag in (False, True))
    proba = pickle.loads(pickle.dumps(mixed)).predict_proba(data[0])
    assert 0 < np.abs(proba - full.predict_proba(data[0])).max() < 0.1


def test_only_the_encoder_trains_in_half_precision(monkeypatch):
    seen, softmax = {}, Segments.softmax

    class Spy(torch.nn.Linear):
        def forward(self, instances):
            seen["encoder"] = (features := super().forward(instances)).dtype
            return features

    def spied(self, scores):
        seen["softmax"] = scores.dtype
        return softmax(self, scores)

    monkeypatch.setattr(Segments, "softmax", spied)
    quick(ELIMIPLClassifier, encoder=Spy(4, 8), mixed_precision=True).fit(X, S)
    assert seen == {"encoder": torch.bfloat16, "softmax": torch.float32}


@needs_cuda
@each_classifier("mixed_precision")
@pytest.mark.parametrize("resident", [False, True])
def test_cuda_learns_in_mixed_precision_from_streamed_or_resident_data(cls, resident, monkeypatch):
    if not resident:
        monkeypatch.setattr(batches, "free_bytes", lambda device: 0)
    bags, candidates, target = small_bags(sizes=[3, 8, 5, 4] * 30)
    model = seeded(cls, device="cuda", mixed_precision=True).fit(bags, candidates)
    assert model.score(bags, target) >= 0.9


@needs_cuda
@each_classifier("max_epochs", among=ALL_SINGLE)
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_cuda_step_does_not_synchronise(cls):
    net, dataset = untrained_net(quick(cls), *examples_for(cls, X, S, TARGET), device="cuda")
    net.without_training(net.criterion_.before_training)
    net.train_step(next(iter(net.get_iterator(dataset, training=True))))  # fills the optimiser
    torch.cuda.set_sync_debug_mode("error")
    try:
        steps = []
        for batch in net.get_iterator(dataset, training=True):
            steps.append(net.train_step(batch))
            net.on_batch_end(net, batch, training=True, **steps[-1])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(step["loss"].isfinite() for step in steps)


def test_a_cuda_checkpoint_resumes_on_the_cpu(tmp_path, cuda):
    model = quick(ELIMIPLClassifier, device="cuda", checkpoint=tmp_path)
    expected = model.fit(X, S).predict_proba(X)
    assert_allclose(model.set_params(device="cpu").fit(X, S).predict_proba(X), expected, atol=1e-5)
