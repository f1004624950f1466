import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import each_classifier, quick, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skmipl import MIPLGP, ELIMIPLClassifier, InstanceTransformer, Patches, PLKNNClassifier, Row
from skmipl import inspection as show
from skmipl.metrics import expected_calibration_error

X, S, TARGET = small_bags()
IMAGES = np.random.default_rng(0).random((12, 24, 30, 3))


@pytest.fixture(scope="module")
def pipeline():
    steps = Row(), InstanceTransformer(PCA(3)), "passthrough", quick(ELIMIPLClassifier)
    return make_pipeline(*steps).fit(IMAGES, S)


def test_evidence_lies_over_the_rows_that_it_belongs_to(pipeline):
    _, ax = plt.subplots()
    display = show.EvidenceDisplay.from_estimator(pipeline, IMAGES, 4, label=2, ax=ax)
    bags = pipeline[:-1].transform(IMAGES)
    assert_allclose(display.values, pipeline[-1].instance_scores(bags)[4][:, 2], atol=1e-6)
    picture, overlay = (image.get_array() for image in ax.images)
    assert_allclose(picture, IMAGES[4], atol=1e-6)
    assert overlay[:, 0, 3].argmax() == 3 * np.abs(display.values).argmax()
    ready = show.EvidenceDisplay.from_estimator(pipeline[-1], bags, 4, label=2, image=IMAGES[4])
    assert_allclose(ready.ax_.images[1].get_array(), overlay, atol=1e-5)


@each_classifier("instance_scores")
def test_vectors_are_bars_for_the_predicted_class(cls):
    model = quick(cls).fit(X, S)
    bars = show.EvidenceDisplay.from_estimator(model, X, 1).ax_.patches
    expected = model.instance_scores(X)[1][:, model.predict(X)[1]]
    assert_allclose([bar.get_height() for bar in bars], expected, atol=1e-6)


def test_image_instances_are_shown_side_by_side():
    bags = Patches(resize=8).transform(IMAGES).with_regions(None)
    search = GridSearchCV(quick(ELIMIPLClassifier), {"mu": [1]}, cv=2).fit(bags, S)
    display = show.EvidenceDisplay.from_estimator(search, bags, kind="attention")
    assert_allclose(display.values, search.best_estimator_.attention(bags)[0][:, 0], atol=1e-6)
    assert display.image.shape == (26, 26, 3)


def test_label_weights_run_from_uniform_to_those_of_a_plain_fit(pipeline):
    display = show.LabelWeightsDisplay.from_estimator(pipeline, IMAGES, S, true_labels=TARGET)
    assert_allclose(display.weights[[0, 3]], [S / 2, pipeline[-1].label_distributions_], atol=1e-5)
    assert_allclose(
        display.ax_.lines[-1].get_ydata(), display.weights[:, range(12), TARGET].mean(1)
    )
    assert pipeline[-1].callbacks is None


def test_mean_probabilities_by_kind_of_label(pipeline):
    display = show.LabelProbabilityDisplay.from_estimator(pipeline, IMAGES, S, true_labels=TARGET)
    proba, true = pipeline.predict_proba(IMAGES), np.eye(3)[TARGET]
    expected = [(proba * kind).sum() / 12 for kind in (true, S - true, 1 - S)]
    assert_allclose([bar.get_height() for bar in display.ax_.patches], expected)


def test_embedding(pipeline):
    display = show.EmbeddingDisplay.from_estimator(pipeline, IMAGES, reducer=PCA(2))
    vectors = pipeline[-1].embed(pipeline[:-1].transform(IMAGES))
    assert_allclose(display.points, PCA(2).fit_transform(vectors))
    assert_array_equal(display.labels, pipeline.predict(IMAGES))
    model = PLKNNClassifier().fit(X, S)
    display = show.EmbeddingDisplay.from_estimator(model, X, true_labels=TARGET)
    assert [len(group.get_offsets()) for group in display.ax_.collections] == [4, 4, 4]


def test_cooccurrence():
    expected = np.full((3, 3), 0.5) + np.eye(3) / 2
    given = show.CooccurrenceDisplay.from_candidates(S, true_labels=TARGET, classes=[0, 1, 2])
    assert_allclose(given.shares, expected)
    found = show.CooccurrenceDisplay.from_estimator(quick(MIPLGP).fit(X, TARGET), X, S)
    assert_allclose(found.shares, expected)
    odd = show.CooccurrenceDisplay.from_candidates([{"$^$"}], classes=["$^$", "unused"])
    odd.figure_.canvas.draw()
    assert np.isnan(odd.shares[1]).all()


def test_reliability(pipeline):
    proba = [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]]
    display = show.ReliabilityDisplay.from_predictions([0, 0, 0], proba, n_bins=4, classes=[0, 1])
    assert_allclose(display.ax_.lines[-1].get_xydata(), [[0.6, 1], [0.85, 0.5]])
    legend = show.ReliabilityDisplay.from_estimator(pipeline, IMAGES, TARGET).ax_.get_legend()
    error = expected_calibration_error(TARGET, pipeline.predict_proba(IMAGES))
    assert legend.get_texts()[0].get_text() == f"ECE {error:.3f}"


def test_bad_requests_are_explained(pipeline):
    explain = show.EvidenceDisplay.from_estimator
    with pytest.raises(ValueError, match="label='x' is not among"):
        explain(pipeline, IMAGES, label="x")
    with pytest.raises(ValueError, match="index=12 is not a position"):
        explain(pipeline, IMAGES, 12)
    with pytest.raises(ValueError, match="MIPLGP has no attention"):
        explain(quick(MIPLGP).fit(X, S), X, kind="attention")
    with pytest.raises(FileNotFoundError, match="Image 1 "):
        explain(pipeline, [IMAGES[0], "gone.png"], 1)
    with pytest.raises(ValueError, match="the bag came from one of shape"):
        explain(pipeline, IMAGES, image=np.zeros((30, 200)))
    with pytest.raises(NotFittedError):
        explain(MIPLGP(), X)
    with pytest.raises(ValueError, match="does not train in epochs"):
        show.LabelWeightsDisplay.from_estimator(MIPLGP(), X, S)
    with pytest.raises(ValueError, match="needs a fitted DawidSkene"):
        show.AnnotatorDisplay.from_estimator(pipeline)
    with pytest.raises(ValueError, match="Expected true labels"):
        show.LabelProbabilityDisplay.from_estimator(pipeline, IMAGES, S, true_labels=S)
