"""A GPU gives the CPU's answers, and is left as it was found."""

import copy
import subprocess
import sys

import networks
import numpy as np
import pytest
import torch
from planted import NEEDED, OUTCOMES, kept, mixed_table, outcome_table, rows_of, simple_table
from planted_maps import CAUSES, planted_map
from torch.utils.data import DataLoader, TensorDataset

import featsieve as fs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

OWN_NETWORKS = {
    "recurrent": (networks.trained_lstm, networks.sequences, 2),
    "convolutional": (networks.trained_cnn, networks.images, 1),
}


@pytest.mark.parametrize("estimator", [None, networks.mlp])
def test_the_sieve_keeps_the_planted_features(estimator):
    X, y = simple_table(n_rows=1000)
    assert kept(fs.FeatureSieve(estimator=estimator, device="cuda").fit(X, y)) == {"a", "b"}


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_each_outcome(outcome):
    X, y, options, arguments = outcome_table(outcome)
    assert kept(fs.FeatureSieve(device="cuda", **options).fit(X, y, **arguments)) >= {"a", "b"}
    found = fs.perturbation_importance(X, y, device="cuda", **options, **arguments)
    assert networks.top(found, 2) == {"a", "b"}


def test_relevance_and_budgets():
    X, y = simple_table(n_rows=1000)
    for options in ({"fdr": 0.01}, {"budget": 2, "costs": dict.fromkeys(X, 1)}):
        assert kept(fs.FeatureSieve(device="cuda", **options).fit(X, y)) == {"a", "b"}


def test_a_wide_table():
    X, y = simple_table(n_rows=600, n_noise=1200)
    assert kept(fs.FeatureSieve().fit(X, y)) == {"a", "b"}


@pytest.mark.parametrize("network", ["cnn", "cnn-lstm"])
def test_featurex_ranks_the_planted_features_first(network):
    """Dropout draws other numbers on a GPU, so a borderline feature may fall either way."""
    found = fs.FeatureX(network, device="cuda").fit(*simple_table(n_rows=1000)).result_
    assert found.top(2) == ["a", "b"]
    assert {"a", "b"} <= set(found.selected)


def test_channels_are_selected_from_a_tensor_on_the_device():
    X, y = (torch.tensor(values, device="cuda") for values in networks.sequences())
    sieve = fs.FeatureSieve(feature_axis=2, device="cuda").fit(X, y)
    assert torch.equal(sieve.transform(X), X[:, :, [1, 4]])


@pytest.mark.parametrize("method", [fs.perturbation_importance, fs.bottleneck_importance])
def test_built_in_network(method):
    X, y = mixed_table(0, n_noise=3)
    assert networks.top(method(X.drop(columns="feet"), y, device="cuda"), 5) == {*NEEDED, "metres"}


def test_rebucketing_and_conditional_draws_with_the_built_in_network():
    X, y = simple_table(n_rows=1000)
    assert networks.top(fs.bottleneck_importance(X, y, rebucket=True, device="cuda"), 2) == {*"ab"}
    found = fs.perturbation_importance(X, y, conditional=True, scoring="r2", device="cuda")
    assert networks.top(found, 2) == {"a", "b"}


@pytest.mark.parametrize(
    "options", [{}, {"conditional": True}, {"scoring": "r2"}, {"groups": np.arange(600) // 3}]
)
@pytest.mark.parametrize("source", ["array", "tensor", "loader", "loader on the device"])
def test_an_mlp_on_the_device_gives_the_figures_of_the_cpu(source, options):
    X = np.random.default_rng(0).normal(size=(600, 6)).astype("float32")
    y = 2 * X[:, 0] + X[:, 3]
    model = networks.trained(lambda: networks.mlp(6), [X], y)
    rows = [torch.tensor(part, device="cpu" if source == "loader" else "cuda") for part in (X, y)]
    data = {"array": (X, y), "tensor": rows}.get(source, [DataLoader(TensorDataset(*rows), 64)])
    on_cpu = rows_of(fs.perturbation_importance(X, y, model=model, **options)).importance
    on_gpu = rows_of(fs.perturbation_importance(*data, model=model.cuda(), **options)).importance
    assert list(on_gpu) == pytest.approx(list(on_cpu), abs=0.01 * on_cpu.max())


def test_channel_by_lag():
    X, model = networks.sequences(1)[0], networks.trained_lstm()
    on_cpu, on_gpu = (
        rows_of(fs.perturbation_importance(X, model=each, feature_axis=(1, 2))).importance
        for each in (model, copy.deepcopy(model).cuda())
    )
    assert list(on_gpu) == pytest.approx(list(on_cpu), abs=0.02 * on_cpu.max())


@pytest.mark.parametrize(
    "method", [fs.perturbation_importance, fs.response_curves, fs.bottleneck_importance]
)
@pytest.mark.parametrize("kind", OWN_NETWORKS)
def test_own_network(method, kind):
    train, data, axis = OWN_NETWORKS[kind]
    X, model = data(1)[0], copy.deepcopy(train()).cuda()
    before = networks.snapshot(model)
    on_cpu = rows_of(method(X, model=train(), feature_axis=axis)).importance
    on_gpu = rows_of(method(torch.tensor(X).cuda(), model=model, feature_axis=axis)).importance
    assert list(on_gpu) == pytest.approx(list(on_cpu), abs=0.02 * on_cpu.max())
    assert networks.snapshot(model) == before


@pytest.mark.parametrize("method", [fs.perturbation_importance, fs.bottleneck_importance])
def test_embedded_codes(method):
    *inputs, y = networks.shop_data()
    model = networks.trained(networks.Shop, inputs, y).cuda()
    found = method(dict(zip(["amounts", "store"], inputs, strict=True)), y, model=model)
    assert networks.top(found, 2) == {"amounts[2]", "store"}


@pytest.mark.parametrize("method", [fs.perturbation_importance, fs.bottleneck_importance])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(method, dtype):
    X, y = networks.images(1)
    model = copy.deepcopy(networks.trained_cnn()).to("cuda", dtype)
    assert networks.top(method(X, y, model=model, feature_axis=1), 2) == {"x0", "x5"}


def test_a_loss_with_weights_on_the_device():
    X = np.random.default_rng(0).normal(size=(600, 4)).astype("float32")
    y, loss = (X[:, 2] > 0).astype(int), torch.nn.CrossEntropyLoss(torch.tensor([1.0, 3.0]))
    model = networks.trained(lambda: networks.mlp(4, 2), [X], y, loss=loss).cuda()
    found = fs.perturbation_importance(X, y, model=model, loss=loss.cuda())
    assert networks.top(found, 1) == {"x2"}


def test_channel_map():
    image, model = networks.images()[0][0], networks.trained_cnn()
    on_gpu = fs.featurex_map(image, model=copy.deepcopy(model).cuda(), layer="1").map
    assert on_gpu == pytest.approx(fs.featurex_map(image, model=model, layer="1").map, abs=0.01)


@pytest.mark.parametrize("history", [0, 2])
def test_raster_network(history):
    found = fs.spatial.importance(*planted_map(), history=history, device="cuda")
    assert networks.top(found, 4) == set(CAUSES)


@pytest.mark.parametrize(
    "run",
    [
        lambda: fs.FeatureSieve(device="cuda").fit(*mixed_table(0)).result_,
        lambda: fs.FeatureSieve(feature_axis=1, device="cuda").fit(*networks.images()).result_,
        lambda: fs.FeatureX(device="cuda").fit(*simple_table()).result_,
        lambda: fs.bottleneck_importance(*simple_table(), device="cuda"),
        lambda: fs.spatial.importance(*planted_map(n_times=300), device="cuda"),
    ],
)
def test_a_run_repeats_exactly_and_leaves_the_generator(run):
    before = torch.cuda.get_rng_state()
    assert run().to_frame().equals(run().to_frame())
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_work_on_the_cpu_leaves_the_gpu_alone():
    program = """
import numpy as np, torch, featsieve as fs
torch.manual_seed(7)
X = np.random.default_rng(0).normal(size=(200, 3))
fs.bottleneck_importance(X, X[:, 0])
fs.perturbation_importance(X, model=torch.nn.Linear(3, 1))
assert not torch.cuda.is_initialized()
assert torch.cuda.initial_seed() == 7
"""
    subprocess.run([sys.executable, "-c", program], check=True)
