"""The first-layer shortcut gives the plain path's numbers, whatever the model does."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import featsieve as fs
from featsieve.adapters import quick_linear
from featsieve.adapters.torch_model import Swaps, TorchModel
from featsieve.data.batches import Batch

with torch.random.fork_rng():
    torch.manual_seed(0)
    linear, other, norm = nn.Linear(9, 4), nn.Linear(9, 4), nn.BatchNorm1d(9).eval()
    conv = nn.Conv1d(9, 4, 3, stride=2, padding=1)
    depthwise = nn.Conv1d(9, 9, 3, groups=9)
    reflecting = nn.Conv2d(9, 2, 3, padding=1, padding_mode="reflect")

# The model, the shape of a row, the feature axis, and whether the copies must be built.
CASES = {
    "linear": (lambda x: linear(x).tanh(), (9,), 1, False),
    "activation": (lambda x: nn.LeakyReLU(0.3)(linear(x)), (9,), 1, False),
    "read after its activation": (lambda x: nn.ReLU()(h := linear(x)) + h, (9,), 1, False),
    "changed by its activation": (
        lambda x: nn.ELU(inplace=True)(h := linear(x)) + h,
        (9,),
        1,
        False,
    ),
    "changed before it": (lambda x: [h := linear(x), h.neg_(), nn.SiLU()(h)][-1], (9,), 1, False),
    "two branches": (lambda x: linear(x) * other(x), (9,), 1, False),
    "scaled": (lambda x: linear(norm((x - torch.arange(9)) / 2)), (9,), 1, False),
    "product": (lambda x: x @ linear.weight.T, (9,), 1, False),
    "convolution": (lambda x: conv(x).relu().mean(2), (9, 6), 1, False),
    "channels last": (lambda x: conv(x.transpose(1, 2)).flatten(1), (6, 9), 2, False),
    "skip": (lambda x: linear(x) + x[:, 5:], (9,), 1, True),
    "joined": (lambda x: torch.cat([linear(x), x], 1), (9,), 1, True),
    "in place": (lambda x: linear(x.relu_()) + other(x), (9,), 1, True),
    "squared": (lambda x: linear(x * x), (9,), 1, True),
    "steps": (lambda x: conv(x).flatten(1), (9, 9), 2, True),
    "depthwise": (lambda x: depthwise(x).flatten(1), (9, 6), 1, True),
    "reflecting": (lambda x: reflecting(x).flatten(1), (9, 4, 4), 1, True),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("features", [[[0], [8], [5]], [[1, 7, 2], [8]]])
def test_same_numbers_as_swapping_by_hand(case, features, monkeypatch):
    forward, shape, axis, is_built = CASES[case]
    base, donor = np.random.default_rng(0).normal(size=(2, 11, *shape)).astype("float32")
    builds, build = [], Swaps.built
    monkeypatch.setattr(Swaps, "built", lambda self: builds.append(1) or build(self))
    found = TorchModel(forward, torch.device("cpu")).predict_swapped(
        Batch((base,), (axis,)), Batch((donor,), (axis,)), [np.array(f) for f in features]
    )
    for feature, predictions in zip(features, found, strict=True):
        by_hand = base.copy()
        np.moveaxis(by_hand, axis, 0)[feature] = np.moveaxis(donor, axis, 0)[feature]
        assert predictions == pytest.approx(forward(torch.tensor(by_hand)).detach(), abs=1e-5)
    assert bool(builds) == is_built


def test_a_model_that_reads_the_batch_directly():
    class Extension(nn.Module):
        def forward(self, x):
            with torch._C.DisableTorchFunction():  # As code in C++ does.
                return linear(x)

    X = np.random.default_rng(0).normal(size=(60, 9))
    plain, direct = (
        fs.perturbation_importance(X, model=m).to_frame() for m in (linear, Extension())
    )
    assert direct.importance.to_numpy() == pytest.approx(plain.importance, rel=1e-4)


@pytest.mark.parametrize("has_bias", [True, False])
def test_later_layers_on_many_rows_give_the_plain_numbers(has_bias, monkeypatch):
    monkeypatch.setattr(quick_linear, "HAS_AVX512", True)
    calls, convolve = [], nn.functional.conv2d
    monkeypatch.setattr(
        nn.functional, "conv2d", lambda *a, **k: calls.append(1) or convolve(*a, **k)
    )
    first, second = nn.Linear(9, 96), nn.Linear(96, 48, bias=has_bias)

    def forward(x):
        return second(first(x).relu_()).view(-1, 2, 24).tanh().sum(dim=2)

    base, donor = (Batch((x,)) for x in np.random.default_rng(0).normal(size=(2, 300, 9)))
    quick, plain = (
        TorchModel(forward, torch.device("cpu"), shortcut=shortcut).predict_swapped(
            base, donor, list(np.arange(9)[:, None])
        )
        for shortcut in (True, False)
    )
    assert quick == pytest.approx(plain, abs=1e-5) and len(calls) == 1


def test_a_model_that_holds_an_activation_can_still_be_copied_and_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(quick_linear, "HAS_AVX512", True)
    first, weight, held = nn.Linear(9, 96), torch.randn(48, 96), []

    def forward(x):
        held[:] = [before := first(x), hidden := nn.functional.relu(before)]
        scalar = nn.functional.linear(hidden[0], weight[0])
        return nn.functional.linear(hidden, weight, torch.ones(1)) + 0 * scalar

    base, donor = (Batch((x,)) for x in np.random.default_rng(0).normal(size=(2, 300, 9)))
    model = TorchModel(forward, torch.device("cpu"))
    model.predict_swapped(base, donor, list(np.arange(9)[:, None]))
    torch.save(held, tmp_path / "held.pt")
    for before, after in (deepcopy(held), torch.load(tmp_path / "held.pt")):
        assert type(before) is type(after) is torch.Tensor
        assert before.min() < 0 and torch.equal(before.relu(), after)
