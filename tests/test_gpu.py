"""A GPU gives the CPU's answers."""

import networks
import pytest
import torch
from planted import kept, mixed_table, rows_of, simple_table
from planted_maps import CAUSES, planted_map

import featsieve as fs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("selector", [fs.FeatureSieve, fs.FeatureX])
def test_selection(selector):
    X, y = simple_table(n_rows=1000)
    assert kept(selector(device="cuda").fit(X, y)) == kept(selector(device="cpu").fit(X, y))


@pytest.mark.parametrize("method", [fs.perturbation_importance, fs.bottleneck_importance])
def test_built_in_and_own_networks(method):
    X, y = mixed_table(0, n_noise=3)
    on_cpu, on_gpu = (
        rows_of(method(X.drop(columns="feet"), y, device=d)).importance for d in ("cpu", "cuda")
    )
    assert set(on_gpu.nlargest(5).index) == set(on_cpu.nlargest(5).index)
    X, model = networks.sequences(1)[0], networks.Recurrent(6)
    model.load_state_dict(networks.trained_lstm().state_dict())
    on_cpu = rows_of(method(X, model=model, feature_axis=2)).importance
    on_gpu = rows_of(method(X, model=model.cuda(), feature_axis=2)).importance
    assert list(on_gpu) == pytest.approx(list(on_cpu), abs=0.1)
    assert next(model.parameters()).is_cuda


def test_raster_network():
    assert networks.top(fs.spatial.importance(*planted_map(), device="cuda"), 4) == set(CAUSES)
