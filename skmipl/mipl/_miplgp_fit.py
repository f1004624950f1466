"""Fit MIPLGP: alternate steps on the hyperparameters with Dirichlet disambiguation."""

from collections.abc import Iterator
from contextlib import nullcontext
from math import prod
from typing import Protocol

import numpy as np
import torch
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor
from tqdm.auto import trange

from skmipl._core.classifier import TrainingSet
from skmipl._training.checkpoint import CheckpointFile
from skmipl._training.optimizers import OptimizerFactory, cosine, resolve_optimizer
from skmipl._training.scaling import Scaling
from skmipl._training.state import capture, restore
from skmipl._utils.messages import warn
from skmipl.bags._rows import instances_of
from skmipl.exceptions import SetupWarning
from skmipl.nn import _gaussian_process as gp
from skmipl.nn._devices import free_bytes
from skmipl.nn._losses import restrict, uniform

_EPSILON = 1e-4  # the Dirichlet parameter of a non-candidate
_FAR = 50  # length scales, at which the kernel is 0 and has no gradient
_NOISE_SHARE = 0.4  # from much less, the process settles on memorising each bag's candidates


def log_normal(shares: Tensor) -> tuple[Tensor, Tensor]:
    """Return the regression targets and variances that match the Dirichlet law of these shares."""
    variances = (1 / (shares + _EPSILON)).log1p()
    return (shares + _EPSILON).log() - variances / 2, variances


class Settings(Protocol):
    """The parameters of MIPLGP that its fit reads."""

    n_inducing: int | None
    nu: float
    length_scale: float | str
    negative_class: str
    label_update: str
    update_every: int
    max_iter: int
    batch_size: int | None
    optimizer: str | OptimizerFactory
    verbose: int


class Fit:
    """The training instances, each with the candidates of its bag, and the process on them."""

    def __init__(
        self,
        settings: Settings,
        data: TrainingSet,
        scaling: Scaling,
        device: torch.device,
        rng: np.random.RandomState,
    ) -> None:
        self.settings, self.scaling, self.device, self.rng = settings, scaling, device, rng
        self.instances = instances_of(data.bags)
        self.n = len(self.instances)
        self.exact = self.n <= self._n_inducing
        candidates, sizes = data.candidates, data.bags.sizes
        self.n_classes = candidates.shape[1]
        if settings.negative_class != "never":
            candidates = np.column_stack([candidates, np.ones(len(candidates), dtype=bool)])
        _check_memory(min(self.n, self._n_inducing), candidates.shape[1], device, "n_inducing")
        _check_memory(min(settings.batch_size or 1, self.n), 1, device, "batch_size")
        self.candidates = torch.tensor(candidates.repeat(sizes, axis=0), device=device)
        relative = (data.sample_weight / data.sample_weight.mean()).repeat(sizes)
        self.weight = torch.tensor(relative[:, None], device=device)
        self.points = (
            self._read(slice(None))
            if self.exact
            else self._centres(np.arange(self.n), -(-self._n_inducing // 3))
        )
        self.targets, self.noise = self._observe(uniform(self.candidates.double()))
        self.prior = self._start_prior()
        self.n_steps = 0

    @property
    def _n_inducing(self) -> int:
        return self.settings.n_inducing or self.n

    def run(
        self, lr: float, through_softplus: bool, checkpoint: CheckpointFile | None
    ) -> gp.Posterior:
        """Learn the hyperparameters, and return the posterior that predicts."""
        settings, first = self.settings, (self.targets, self.noise)
        optimizer = self.optimizer = resolve_optimizer(settings.optimizer, self.device)(
            self.prior.parameters(), lr=lr, weight_decay=0.0
        )
        if checkpoint and (state := checkpoint.load()):
            with checkpoint.restoring():
                restore(self, state, self.device)
        for step in trange(
            self.n_steps, settings.max_iter, desc="MIPLGP", disable=not settings.verbose
        ):
            optimizer.param_groups[0]["lr"] = lr * cosine(step, settings.max_iter)
            optimizer.zero_grad()
            rows = self._sample(settings.batch_size or self._n_inducing)
            observed = self.targets[rows], self.noise[rows]
            gp.likelihood_surrogate(self.prior, self._read(rows), *observed).backward()
            with self.prior.through_softplus() if through_softplus else nullcontext():
                optimizer.step()
            if not all(p.abs().max() < 100 for p in self.prior.parameters()):
                raise ValueError(f"MIPLGP diverged in step {step + 1}. Lower lr (now {lr}).")
            if (step + 1) % settings.update_every == 0 or step + 1 == settings.max_iter:
                self._disambiguate()
                self.n_steps = step + 1
                if checkpoint:
                    checkpoint.save(capture(self))
        if settings.label_update == "prior":
            self.targets = first[0]
        if not self.exact and len(self.points) < self._n_inducing:
            self._look_at_instances()
        return self._condition()

    @torch.no_grad()
    def latent(self, posterior: gp.Posterior) -> Tensor:
        """Return the posterior mean at the training instances."""
        return torch.cat([posterior.mean(self.prior, inputs) for _, inputs in self._chunks()])

    @torch.no_grad()
    def _disambiguate(self) -> None:
        if self.settings.label_update == "posterior":
            self.targets, self.noise = self._observe(self._look_at_instances())
        elif self.settings.label_update == "prior":
            self.targets = self._observe(restrict(self.prior.mean, self.candidates))[0]

    def _look_at_instances(self) -> Tensor:
        """Return the posterior shares of the candidates, and place the remaining points by them.

        Points spread by density alone would mostly describe the negative instances.
        """
        shares = restrict(self.latent(self._condition()), self.candidates)
        if not self.exact and (missing := self._n_inducing - len(self.points)):
            positivity = shares[:, : self.n_classes].amax(dim=1).cpu().numpy()
            likeliest = np.argsort(-positivity, kind="stable")[: max(self.n // 10, missing)]
            self.points = torch.cat([self.points, self._centres(likeliest, missing)])
        return shares

    def _observe(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        targets, variances = log_normal(shares)
        return targets, variances / self.weight

    def _condition(self) -> gp.Posterior:
        if self.exact:
            return gp.exact_posterior(self.prior, self.points, self.targets, self.noise)
        return gp.inducing_posterior(
            self.prior, self.points, self._chunks, self.targets, self.noise
        )

    def _start_prior(self) -> gp.Prior:
        length_scale = self.settings.length_scale
        if from_data := length_scale == "auto":
            length_scale = _usual_distance(self._read(self._sample(256)))
        elif (usual := _usual_distance(self.points[:256])) > _FAR * float(length_scale):
            warn(
                f"The instances lie about {usual:.3g} apart, so at length_scale={length_scale} "
                "MIPLGP can learn little. Pass standardize=True, or length_scale='auto'.",
                SetupWarning,
            )
        prior = gp.Prior(self.targets.shape[1], self.settings.nu, float(length_scale))
        prior.to(self.device, torch.float64)
        if from_data:
            prior.mean.data = self.targets.mean(dim=0)
            variance = 1 + self.targets.var(dim=0, correction=0).mean()
            prior.log_variance.data = ((1 - _NOISE_SHARE) * variance).log()
            prior.log_noise.data += (_NOISE_SHARE * variance).log()
        return prior

    def _centres(self, rows: np.ndarray, n_points: int) -> Tensor:
        """Return the k-means centres of a sample of these instances."""
        chosen = np.sort(self.rng.permutation(rows)[: 20 * n_points])
        sample = self._read(chosen, torch.float32).cpu().numpy()
        means = MiniBatchKMeans(
            n_points, init="random", n_init=1, max_iter=5, random_state=self.rng
        )
        centres = means.set_params(compute_labels=False).fit(sample).cluster_centers_
        return torch.tensor(centres, dtype=torch.float64, device=self.device)

    def _sample(self, size: int) -> np.ndarray:
        return np.sort(self.rng.permutation(self.n)[:size])

    def _read(self, rows: slice | np.ndarray, dtype: torch.dtype = torch.float64) -> Tensor:
        return self.scaling(self.instances[rows].pack(), dtype).flatten(1).to(self.device)

    def _chunks(self) -> Iterator[tuple[slice, Tensor]]:
        size = max(1, 2**22 // max(len(self.points), prod(self.scaling.shape)))
        for start in range(0, self.n, size):
            rows = slice(start, start + size)
            yield rows, self._read(rows, torch.float64 if self.exact else torch.float32)


def _usual_distance(points: Tensor) -> float:
    distances = torch.pdist(points)
    return distances[distances > 0].median().item() if distances.any() else 1.0


def _check_memory(n_points: int, n_outputs: int, device: torch.device, parameter: str) -> None:
    # A matrix per output, and the kernel's gradient. NumPy's 32-bit integers would overflow.
    needed = 8 * int(n_points) ** 2 * (n_outputs + 10)
    if needed > (available := free_bytes(device)):
        raise MemoryError(
            f"A Gaussian process on {n_points:,} points with {n_outputs} outputs needs about "
            f"{needed / 1e9:,.1f} GB, but {device} has {available / 1e9:,.1f} GB. "
            f"Set {parameter} to a smaller number, such as 1200."
        )
