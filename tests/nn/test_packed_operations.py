"""Each packed operation and loss, and its gradient, against a naive version."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn
from torch.testing import assert_close

from skmipl.nn import Segments, _losses
from skmipl.nn._attention import ScaledPooling, SigmoidPooling
from skmipl.nn._augmentation import corrupt, distort, draw_mixing_share, translate
from skmipl.nn._encoders import make_encoder
from skmipl.nn._standardized import StandardizedHead

SIZES = st.lists(st.integers(1, 6), min_size=1, max_size=5)


def random(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def assert_same_with_gradient(fast, naive, values):
    values.requires_grad_()
    results = fast(values), naive(values)
    assert_close(*results)
    direction = random(*results[0].shape, seed=1)
    assert_close(*(torch.autograd.grad(result, values, direction) for result in results))


PER_BAG = {
    "sum": (Segments.sum, lambda bag: bag.sum(0, keepdim=True)),
    "max": (Segments.max, lambda bag: bag.amax(0, keepdim=True)),
    "softmax": (Segments.softmax, lambda bag: bag.softmax(0)),
    "scaled pooling": (lambda s, x: ScaledPooling(3)(x, s), lambda bag: (bag / 3).softmax(0)),
    "sigmoid pooling": (
        lambda s, x: SigmoidPooling()(x, s),
        lambda bag: bag.sigmoid() / bag.sigmoid().sum(0),
    ),
}


@pytest.mark.parametrize("name", PER_BAG)
@given(sizes=SIZES, trailing=st.sampled_from([(), (1,), (3,), (2, 2)]), rounded=st.booleans())
def test_segment_operation(name, sizes, trailing, rounded):
    packed, per_bag = PER_BAG[name]
    values = random(sum(sizes), *trailing)
    assert_same_with_gradient(
        lambda x: packed(Segments(sizes), x),
        lambda x: torch.cat([per_bag(bag) for bag in x.split(sizes)]),
        values.round() if rounded else values,  # rounding makes ties and zeros
    )


@pytest.mark.parametrize("sizes", [[4], [3, 3, 3], [1, 1], [2, 5, 1]])
def test_pooling(sizes):
    assert_same_with_gradient(
        lambda x: Segments(sizes).pool(x[:, :1], x[:, 1:]),
        lambda x: torch.stack([bag[:, 0] @ bag[:, 1:] for bag in x.split(sizes)]),
        random(sum(sizes), 4),
    )


def test_softmax_survives_bags_of_very_different_scores():
    weights = Segments([2, 2]).softmax(torch.tensor([1e4, 1e4, -1e4, -2e4]))
    assert weights.tolist() == [0.5, 0.5, 1, 0]


W = random(4).softmax(0)
PER_ROW = {
    "restrict": (_losses.restrict, lambda p, s: p * s / p[s].sum()),
    "candidate log loss": (_losses.candidate_log_loss, lambda p, s: -p[s].sum().log()),
    "mapping": (
        lambda z, s: _losses.cross_entropy(z.log_softmax(1), W * s),
        lambda p, s: -(W[s] * p[s].log()).sum(),
    ),
    "sparsity": (lambda z, s: _losses.candidate_mass(z.softmax(1), s), lambda p, s: p[s].sum()),
    "inhibition": (
        lambda z, s: _losses.non_candidate_loss(z.softmax(1), s),
        lambda p, s: -(1 - p[~s]).log().sum(),
    ),
}


@pytest.mark.parametrize("name", PER_ROW)
@given(st.lists(st.lists(st.booleans(), min_size=4, max_size=4).filter(any), min_size=1))
def test_loss(name, rows):
    batched, per_row = PER_ROW[name]
    sets = torch.tensor(rows)
    assert_same_with_gradient(
        lambda z: batched(z, sets),
        lambda z: torch.stack([per_row(row.softmax(0), s) for row, s in zip(z, sets, strict=True)]),
        random(len(rows), 4),
    )


@pytest.mark.parametrize("name", PER_ROW)
def test_losses_stay_finite_when_confidently_wrong(name):
    logits = torch.tensor([[1e4, -1e4, -1e4, 0]], requires_grad=True)
    result = PER_ROW[name][0](logits, torch.tensor([[False, True, True, False]]))
    result.sum().backward()
    assert result.isfinite().all()
    assert logits.grad.isfinite().all()


def test_shift_moves_each_image_on_its_own_and_its_channels_together():
    images = torch.zeros(300, 2, 5, 7)
    images[:, :, 2, 3] = 1
    torch.manual_seed(0)
    shifted = translate(images, 1)
    assert_close(shifted[:, 0], shifted[:, 1])
    places = {tuple(place) for place in shifted[:, 0].nonzero()[:, 1:].tolist()}
    assert places == {(row, column) for row in (1, 2, 3) for column in (2, 3, 4)}


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 8, 8), (3, 5, 40), (3, 224, 224)])
def test_the_cnn_stays_small_at_any_image_size(shape):
    encoder, width = make_encoder("cnn", shape, 32, 0.1)
    assert encoder(torch.zeros(3, *shape)).shape == (3, width)
    assert sum(parameter.numel() for parameter in encoder.parameters()) < 500_000


def test_distort_blanks_one_patch_a_quarter_of_each_side():
    torch.manual_seed(0)
    blank = distort(torch.ones(50, 3, 8, 12)) == 0
    assert (blank.sum(dim=(2, 3)) == 2 * 3).all()
    assert len(blank.unique(dim=0)) > 25


def test_corrupt_hides_a_tenth_of_the_features_and_adds_noise_to_the_rest():
    torch.manual_seed(0)
    changed = corrupt(torch.ones(1000, 20))
    assert (changed == 0).float().mean() == pytest.approx(0.1, abs=0.01)
    assert changed[changed != 0].std() == pytest.approx(0.2, abs=0.01)


def test_the_mixing_share_follows_a_beta_law():
    torch.manual_seed(0)
    shares = torch.tensor([draw_mixing_share(4.0, larger=False) for _ in range(500)])
    assert shares.std() == pytest.approx(1 / 6, abs=0.015)
    assert min(draw_mixing_share(4.0, larger=True) for _ in range(50)) >= 0.5


@pytest.mark.parametrize("n_rows", [1, 200])
def test_a_standardised_head_folds_into_a_plain_one(n_rows):
    torch.manual_seed(0)
    plain, inputs = nn.Linear(4, 3), 5 + 3 * torch.randn(200, 4)
    head = StandardizedHead(plain, torch.arange(3.0))
    expected = (inputs - inputs.mean(0)) / inputs.std(0) @ plain.weight.T + torch.arange(3)
    for rows in inputs.repeat(10, 1).split(n_rows):
        head(rows)
    head.fold_into(plain)
    assert_allclose(plain(inputs).detach(), expected.detach(), atol=0.1 if n_rows == 1 else 0.01)


def test_lenet_has_the_values_and_gradients_of_the_published_layers():
    blocks = make_encoder("lenet", (1, 16, 16), 4, 0)[0][0]
    first, second = (layer for layer in blocks if isinstance(layer, nn.Conv2d))
    published = nn.Sequential(first, nn.ReLU(), nn.MaxPool2d(2), second, nn.ReLU(), nn.MaxPool2d(2))
    images = torch.randn(3, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    ours, theirs = (
        (values := layers(images), *torch.autograd.grad(values.sum(), [*layers.parameters()]))
        for layers in (blocks, published)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
