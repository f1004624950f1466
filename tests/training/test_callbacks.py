import threading

import numpy as np
import pytest
from helpers import quick, small_bags
from numpy.testing import assert_allclose
from sklearn.base import clone
from skorch.callbacks import Callback, EpochScoring

from skmipl import ELIMIPLClassifier, SinglePositiveClassifier

X, S, TARGET = small_bags()


class Writer:
    """Like a trial or a log writer, it cannot be copied."""

    def __init__(self):
        self.lines, self.lock = [], threading.Lock()


class Log(Callback):
    def __init__(self, writers, stop_at=None):
        self.writers, self.stop_at, self.epochs = writers, stop_at, []

    def on_epoch_end(self, net, **kwargs):
        self.epochs.append(len(net.history))
        self.writers["main"].lines.append(net.history[-1, "train_loss"])
        if len(net.history) == self.stop_at:
            raise TimeoutError("pruned")


@pytest.mark.parametrize("resumable", [False, True])
def test_live_objects_are_shared_and_a_callbacks_own_data_is_not(resumable, tmp_path):
    callback = Log({"main": (writer := Writer())})
    model = quick(ELIMIPLClassifier, callbacks=[("log", callback)])
    model = clone(model.set_params(checkpoint=tmp_path if resumable else None)).fit(X, S)
    assert writer.lines == model.loss_curve_
    assert (callback.epochs, dict(model.net_.callbacks_)["log"].epochs) == ([], [1, 2, 3])


def test_a_callback_can_prune_a_fit():
    model = quick(ELIMIPLClassifier, callbacks=[Log({"main": (writer := Writer())}, stop_at=2)])
    with pytest.raises(TimeoutError, match="pruned"):
        model.fit(X, S)
    assert len(writer.lines) == 2
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("cls", [ELIMIPLClassifier, SinglePositiveClassifier])
def test_a_scorer_sees_the_estimators_probabilities(cls):
    examples, seen = X if cls is ELIMIPLClassifier else np.array([bag[0] for bag in X]), []

    def look(net, dataset, y=None):
        seen.append(net.predict_proba(dataset))
        return 0.0

    model = quick(cls, callbacks=[EpochScoring(look, on_train=True, use_caching=False)])
    assert_allclose(model.fit(examples, TARGET).predict_proba(examples), seen[-1], atol=1e-5)
    with pytest.raises(TypeError, match="on the estimator instead"):
        model.net_.predict(examples)
