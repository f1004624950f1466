"""VALEN (Xu, Qiao, Geng and Zhang, NeurIPS 2021)."""

from typing import Any, ClassVar, Self

from skmipl._utils import rules as rule
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Objective, parameters
from skmipl.pll._published import REAL_SETS, published, real_set
from skmipl.pll._valen_forms import PaperForm, ProgramForm

_IMAGE_SETS = ("MNIST", "FMNIST", "KMNIST")


def _either_form(estimator: "VALENClassifier", *parts: Any) -> Objective:
    return (PaperForm if estimator.form == "paper" else ProgramForm)(estimator, *parts)


@parameters
class VALENClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Recover a label distribution for each example variationally, and train on it.

    After a warm-up as in PRODEN, an inference model gives each example a Dirichlet posterior
    over label distributions. It must explain the candidates and a sparse neighbour graph, and
    agree with the classifier, which trains on draws from it. ``label_distributions_`` holds
    the posterior means, restricted to the candidates and blended by ``enhancement_fraction``.

    The defaults are ours: a hidden layer with dropout, and a short run of AdamW.
    :meth:`from_paper` gives a linear model and 500 epochs of SGD.

    Parameters
    ----------
    form : {"program", "paper"}, default="program"
        The authors' program differs from their paper. "paper" infers by graph convolution on
        the warmed-up features and the candidates. "program" infers with a second classifier,
        and also reconstructs the features.
    n_neighbors : int, default=3
        The neighbours of each example in the graph, or all other examples if there are fewer.
    warmup_fraction : float, default=0.2
        The share of the epochs, at least one, before the graph is built and inference starts.
    compatibility_weight : float, default=20.0
        The weight of the agreement between the posterior and the classifier.
    graph_weight : float, default=1.0
        The weight of the mean squared error of the reconstructed graph. The paper sums that
        error over each row, which is a weight of ``n_samples``.
    prior_concentration : float, default=0.01
        The parameter of the Dirichlet prior in the paper's form, which does not state it.
    kl_weight : float, default=0.01
        The weight of the divergence from the uniform prior in the program's form.
    reconstruction_weight : float, default=1.0
        The weight of the reconstructed features in the program's form. Its decoder is as wide
        as the features, up to 1,024.
    enhancement_fraction : float, default=1.0
        The share of the classifier's target that is the drawn distribution in the program's
        form. The rest is the classifier's own earlier belief.
    warm_inference : bool, default=False
        Whether the program's inference model takes over the warmed-up encoder, as the authors'
        does. Otherwise it starts untrained.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Xu, Qiao, Geng and Zhang, "Instance-dependent partial label learning", NeurIPS 2021.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import VALENClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = VALENClassifier(random_state=0).fit(X[::2], candidates[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    form: str = "program"
    n_neighbors: int = 3
    warmup_fraction: float = 0.2
    compatibility_weight: float = 20.0
    graph_weight: float = 1.0
    prior_concentration: float = 0.01
    kl_weight: float = 0.01
    reconstruction_weight: float = 1.0
    enhancement_fraction: float = 1.0
    warm_inference: bool = False

    _objective: ClassVar = _either_form
    _rules: ClassVar = {
        "form": rule.one_of("program", "paper"),
        "n_neighbors": rule.POSITIVE_INT,
        "warmup_fraction": rule.PROBABILITY,
        "compatibility_weight": rule.NON_NEGATIVE,
        "graph_weight": rule.NON_NEGATIVE,
        "prior_concentration": rule.POSITIVE,
        "kl_weight": rule.NON_NEGATIVE,
        "reconstruction_weight": rule.NON_NEGATIVE,
        "enhancement_fraction": rule.PROBABILITY,
        "warm_inference": rule.BOOLEAN,
    }

    @classmethod
    def from_paper(cls, dataset: str, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        These are the settings of the authors' program. On images, its network is not included,
        and ``compatibility_weight`` is its 5 for instance-dependent candidates; pass 10 for uniform
        ones. Soccer Player and Yahoo! News change optimiser after the warm-up, which parameters
        cannot express.

        Parameters
        ----------
        dataset : str
            "Lost", "MSRCv2", "BirdSong", "MNIST", "FMNIST" or "KMNIST".
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        VALENClassifier
            An unfitted estimator.
        """
        settings = published("sgd", 0.01, 1e-4, max_epochs=510, warmup_fraction=10 / 510)
        settings |= {"form": "program", "enhancement_fraction": 1.0, "warm_inference": True}
        if real_set(dataset, (*REAL_SETS[:3], *_IMAGE_SETS)) in _IMAGE_SETS:
            settings |= {
                "reconstruction_weight": 0.01,
                "compatibility_weight": 5.0,
                "kl_weight": 0.1,
            }
        else:
            settings |= {"encoder": "linear", "batch_size": 100}
        return cls().set_params(**settings | overrides)
