"""The one training loop."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from featsieve.report.progress import tracked

WARM_UP_STEPS = 5


class ParameterGroup:
    """Parameters that share a learning rate, with their AdamW state.

    torch's optimiser classes import its compiler, which takes longer than most of our fits.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, decay: float = 0.0) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._rate, self._decay = rate, decay
        self._means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._steps = [torch.zeros((), device=parameter.device) for parameter in self.parameters]

    def step(self, gradients: list[Tensor], rate_share: float) -> None:
        if not self.parameters:
            return
        adamw(
            self.parameters,
            gradients,
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=self._rate * rate_share,
            weight_decay=self._decay,
            eps=1e-8,
            maximize=False,
        )


class Plateau:
    """Checks a validation loss every so many steps, halves the rate when it stalls, then stops.

    With `patience`, the module ends with its best weights; without, all steps run.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        loss: Callable[[], float],
        *,
        every: int,
        halve_after: int,
        patience: int | None,
    ) -> None:
        self._module, self._loss = module, loss
        self.every, self._halve_after, self._patience = every, halve_after, patience
        self._best = math.inf
        self._best_state = module.state_dict()
        self._stalled = 0
        self.rate_share = 1.0

    def should_stop(self) -> bool:
        self._module.eval()
        loss = self._loss()
        self._module.train()
        self._stalled = 0 if loss < self._best - 1e-3 * abs(loss) else self._stalled + 1
        if loss < self._best:
            self._best = loss
            self._best_state = {k: v.clone() for k, v in self._module.state_dict().items()}
        if self._stalled and self._stalled % self._halve_after == 0:
            self.rate_share = max(self.rate_share / 2, 1e-3)
        return self._stalled == self._patience

    def finish(self) -> None:
        if self._patience is not None:
            self._module.load_state_dict(self._best_state)
        self._module.eval()


def train(
    loss_on: Callable[[Tensor], Tensor],
    batches: Tensor,
    weights: Sequence[ParameterGroup],
    plateau: Plateau | None = None,
) -> None:
    """One AdamW step per row of `batches`. The rate follows `plateau`, or else falls to zero.

    Gradients are never stored on parameters, so a user's frozen model can be part of the loss.
    """
    parameters = [parameter for group in weights for parameter in group.parameters]
    for step, rows in enumerate(tracked(batches.unbind(), "Training"), start=1):
        with torch.enable_grad():
            gradients = torch.autograd.grad(loss_on(rows), parameters, materialize_grads=True)
        remaining = min(1.0, 2 * (1 - (step - 1) / len(batches)))
        share = min(1.0, step / WARM_UP_STEPS) * (plateau.rate_share if plateau else remaining)
        # The fused kernel pairs values by their place in memory.
        laid_out = iter(
            gradient if gradient.stride() == p.stride() else torch.empty_like(p).copy_(gradient)
            for gradient, p in zip(gradients, parameters, strict=True)
        )
        with torch.no_grad():
            for group in weights:
                group.step([next(laid_out) for _ in group.parameters], share)
        if plateau and step % plateau.every == 0 and plateau.should_stop():
            break
    if plateau:
        plateau.finish()


def draw_batches(
    rows: np.ndarray, weights: np.ndarray, steps: int, size: int, rng: np.random.Generator
) -> Tensor:
    """(steps, size) rows, each as often as its weight deserves, so losses need no weights."""
    total = np.cumsum(weights[rows])
    evenly = (np.arange(steps * size) + rng.random()) * (total[-1] / (steps * size))
    drawn = rows[np.minimum(np.searchsorted(total, evenly), len(rows) - 1)]
    return torch.from_numpy(rng.permutation(drawn).reshape(steps, size))
