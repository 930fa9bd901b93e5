"""Trained networks as people have them: loaders, output objects, masks, lags and horizons."""

import tracemalloc
from types import SimpleNamespace

import networks
import numpy as np
import pandas as pd
import pytest
import torch
from planted import rows_of, simple_table
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import featsieve as fs

X = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
Y = 2 * X[:, 0] + X[:, 1]


class Line(nn.Module):
    def forward(self, x):
        return 2 * x[:, :1] + x[:, 1:2]


def values(*data, **options):
    return rows_of(fs.perturbation_importance(*data, **options)).importance.tolist()


def dicts(**fields):
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]


@pytest.mark.parametrize(
    ("rows", "y"),
    [
        (TensorDataset(X, Y), None),
        (TensorDataset(Y, X), 0),
        (TensorDataset(X), Y),
        (dicts(x=X, labels=Y, id=[f"row{i}" for i in range(300)], extra=Y), None),
        (dicts(x=X, price=Y), "price"),
        (list(zip(dicts(x=X), Y, strict=True)), None),
    ],
)
def test_a_loader_gives_what_its_tensors_do(rows, y):
    state, loader = torch.get_rng_state(), DataLoader(rows, batch_size=64, shuffle=y is None)
    found = fs.perturbation_importance(loader, y, model=Line())
    assert found.score.value == pytest.approx(1) and torch.equal(state, torch.get_rng_state())
    assert rows_of(found).importance.tolist() == pytest.approx([8, 2, 0, 0], rel=0.25)


def test_a_loader_is_valid_everywhere():
    loader = DataLoader(TensorDataset(X, Y), batch_size=64)
    assert fs.FeatureSieve(cv=2).fit(loader).result_.selected == ("x0", "x1")
    assert rows_of(fs.response_curves(loader, model=Line())).importance.idxmax() == "x0"
    assert rows_of(fs.bottleneck_importance(loader)).importance.idxmax() == "x0"
    with pytest.raises(ValueError, match="shuffles its rows"):
        values(DataLoader(TensorDataset(X), shuffle=True), Y, model=Line())


def test_a_long_loader_is_never_held(monkeypatch):
    class Stream(IterableDataset):
        def __iter__(self):
            return ((torch.randn(500, 100) + step, torch.zeros(500)) for step in range(200))

    monkeypatch.setattr("featsieve.data.loaders.MOST_CELLS", 100_000)
    tracemalloc.start()
    result = fs.response_curves(
        DataLoader(Stream(), batch_size=None), model=Line(), n_points=2, n_rows=9
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "990 of the loader's 100,000 rows" in " ".join(result.notes) and peak < 36e6
    assert result.to_frame(by="point").value.max() > 195  # The sample reaches the end.


@pytest.mark.parametrize("form", ["tuple", "dict"])
def test_a_lightning_module_that_takes_the_batch(form):
    import lightning

    class Whole(lightning.LightningModule):
        def forward(self, batch):
            x, y = batch.values() if form == "dict" else batch
            return {"loss": y.sum(), "prediction": Line()(x)}

    loader = DataLoader(dicts(x=X, y=Y) if form == "dict" else TensorDataset(X, Y), batch_size=50)
    assert values(loader, model=Whole()) == pytest.approx([8, 2, 0, 0], rel=0.25)


def test_patchtst_by_channel_by_lag_and_by_horizon():
    from transformers import PatchTSTConfig, PatchTSTForPrediction

    sizes = {
        "num_input_channels": 3,
        "context_length": 16,
        "prediction_length": 2,
        "patch_length": 4,
        "patch_stride": 4,
    }
    small = {"d_model": 8, "ffn_dim": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = PatchTSTForPrediction(PatchTSTConfig(loss="mse", **sizes, **small))
    past = torch.randn(80, 16, 3)
    future = model.eval()(past).prediction_outputs.detach()
    loader = DataLoader(
        dicts(past_values=past, past_observed_mask=past * 0 + 1, future_values=future),
        batch_size=32,
    )
    options = {"model": model.train(), "fixed": "past_observed_mask", "feature_names": list("abc")}
    result = fs.perturbation_importance(loader, feature_axis=2, **options)
    assert result.loss == pytest.approx(0, abs=1e-9) and model.training
    by_output = result.to_frame(by="output").pivot(
        index="feature", columns="output", values="importance"
    )
    assert (by_output.to_numpy() > 1e-6).tolist() == np.tile(
        np.eye(3, dtype=bool), 2
    ).tolist()  # Channels are apart.
    lags = fs.perturbation_importance(loader, feature_axis=(1, 2), n_repeats=1, **options)
    assert rows_of(lags).index[[0, 1, -1]].tolist() == ["a lag 15", "b lag 15", "c lag 0"]
    with pytest.raises(ValueError, match=r"output='prediction_outputs'"):
        values(past, model=model, feature_axis=2)


def test_tabm_members_are_averaged():
    import tabm

    model = tabm.TabM.make(n_num_features=4, d_out=1, k=4, d_block=16).eval()
    y = model(X).mean(1).detach()
    result = fs.perturbation_importance((X, None), y, model=model)
    assert result.score.value == pytest.approx(1) and "4 members" in result.notes[-1]
    assert rows_of(result).importance.tolist() == pytest.approx(
        values(X, y, model=model, output=lambda out: out.mean(1))
    )
    with pytest.raises(ValueError, match=r"\(4, 1\).*mean"):
        values(X, y, model=lambda x: model(x))


@pytest.mark.parametrize(
    ("wrap", "output"),
    [
        (lambda line, x: {"logits": line, "hidden": 5 * x}, None),
        (lambda line, x: SimpleNamespace(score=line, loss=None), None),
        (lambda line, x: SimpleNamespace(score=line, hidden=x), "score"),
        (lambda line, x: (line.sum(), line), None),
        (lambda line, x: (x, line), -1),
        (lambda line, x: {"a": {"b": line}}, lambda out: out["a"]["b"]),
    ],
)
def test_the_prediction_is_picked(wrap, output):
    assert values(X, model=lambda x: wrap(Line()(x), x), output=output) == values(X, model=Line())


def test_an_unclear_output_is_asked_about():
    with pytest.raises(ValueError, match="Say which is the prediction"):
        values(X, Y, model=lambda x: (x, Line()(x)))
    with pytest.raises(ValueError, match="has `a`"):
        values(X, model=lambda x: {"a": x}, output="b")


def test_frames_for_skorch_and_named_keras_inputs():
    keras = pytest.importorskip("keras")
    import skorch

    frame = pd.DataFrame(X.double().numpy(), columns=list("abcd"))
    net = skorch.NeuralNetRegressor(nn.Linear(4, 1), lr=0.3, verbose=0).fit(X, Y[:, None])
    assert values(frame, Y, model=net) == pytest.approx([8, 2, 0, 0], rel=0.25, abs=0.01)
    named = {name: keras.Input((1,), name=name) for name in "dcba"}
    model = keras.Model(named, 2 * named["a"] + named["b"] + 0 * (named["c"] + named["d"]))
    assert values(frame, Y, model=model) == pytest.approx([8, 2, 0, 0], rel=0.25)


@pytest.mark.parametrize("steps_first", [True, False])
def test_channel_by_lag_in_overlapping_windows(steps_first):
    series = np.random.default_rng(0).normal(size=(400, 3))
    windows = np.lib.stride_tricks.sliding_window_view(series, 8, axis=0)
    data = windows.swapaxes(1, 2) if steps_first else windows
    result = fs.perturbation_importance(
        data, model=lambda x: x[:, -3, 1] if steps_first else x[:, 1, -3], feature_axis=(1, 2)
    )
    assert rows_of(result).query("importance > 0").index.tolist() == ["x1 lag 2"]
    (chart,) = [s.chart for s in result.summary().sections if s.title == "Channel by lag"]
    assert (
        chart.cells.argmax() == 8 + 5
        and chart.columns[5] == "lag 2"
        and "blocks of time" in result.details
    )
    assert "Channel by lag" in result.to_html()


def test_a_modules_own_modes_and_sparse_buffers():
    class Noisy(Line):
        noise = 1.0

        def train(self, mode=True):
            self.noise = float(mode)
            return super().train(mode)

        def forward(self, x):
            return super().forward(torch.sparse.mm(self.eye, x.T).T) + self.noise * torch.randn(
                len(x), 1
            )

    root = Noisy()
    root.register_buffer("eye", torch.eye(4).to_sparse())
    outer = nn.Sequential(root)
    outer.training = False
    assert values(X, model=root) == values(X, model=outer) == values(X, model=Line())
    assert root.noise == 1 and root.training and not outer.training


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torch 2.16 makes no scripts")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_frozen_and_traced_scripts():
    for script in (torch.jit.freeze(torch.jit.script(Line().eval())), torch.jit.trace(Line(), X)):
        assert values(X, model=script) == pytest.approx(values(X, model=Line()))


def test_an_exported_module_alone_and_inside_another():
    any_rows = ({0: torch.export.Dim("rows")},)
    exported = torch.export.export(Line(), (X,), dynamic_shapes=any_rows).module()
    outer = nn.Sequential(exported, nn.Dropout())
    for model in (exported, outer):
        assert values(X, model=model) == pytest.approx(values(X, model=Line()))
    assert outer.training and outer[1].training


@pytest.mark.parametrize("method", [fs.perturbation_importance, fs.bottleneck_importance])
def test_a_compiled_module_is_not_compiled_again(method):
    graphs, model = [], networks.mlp(4).eval()
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    found, expected = (rows_of(method(X, Y, model=one)).importance for one in (compiled, model))
    assert list(found) == list(expected) and not graphs
    compiled(X)
    assert graphs


def test_curves_keep_a_channels_motion():
    """The model reads channel 0's amplitude, and a little of channel 1's level."""
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(200, 2, 30)) * rng.uniform(0.5, 3, (200, 2, 1))
    result = fs.response_curves(
        signals, model=lambda x: x[:, 0].std(1) + 0.3 * x[:, 1].mean(1), feature_axis=1
    )
    points = result.to_frame(by="point").groupby("feature")
    assert points.swept.first().tolist() == ["spread", "mean"]
    assert rows_of(result).importance.idxmax() == "x0"
    assert (points.prediction.diff() / points.value.diff()).dropna().round(3).unique().tolist() == [
        1,
        0.3,
    ]


def test_bottleneck_gives_a_used_feature_bits_on_few_rows(seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(300, 10)).astype(np.float32)
    y = data[:, :3] @ np.array([1, 0.8, 0.6], dtype=np.float32)
    model = networks.trained(
        lambda: nn.Sequential(
            nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 1)
        ),
        [data],
        y,
    )
    rows = rows_of(fs.bottleneck_importance(data, model=model, random_state=seed))
    assert (rows.high[:3] > rows.low[:3]).all() and (rows.importance[:3] > 0.02).all()


def test_bottleneck_prices_a_code_as_it_does_a_number():
    class Net(nn.Module):
        def __init__(self, weight):
            super().__init__()
            self.wide, self.head, self.weight = nn.Linear(13, 13), nn.Linear(13, 1), weight
            with torch.no_grad():
                self.wide.weight.copy_(torch.eye(13))
                self.head.weight.copy_(
                    torch.cat([torch.ones(1), weight * torch.linspace(-1.6, 1.6, 12)])
                )

        def forward(self, x, code):
            return self.head(self.wide(torch.cat([x, nn.functional.one_hot(code, 12)], dim=1)))

    data = torch.randn(2000, 1), torch.randint(12, (2000,))
    faint, strong = (
        rows_of(fs.bottleneck_importance(data, model=Net(w))).importance for w in (0.07, 1)
    )
    assert faint.iloc[1] < faint.iloc[0] / 4 and strong.iloc[1] > 2


def test_conditional_importance_is_what_a_feature_alone_adds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 4)), columns=["a", "own", "b", "c"])
    frame["square"], frame["band"] = (
        frame.a**2,
        pd.qcut(frame.b, 4, labels=list("zxyw")).astype(str),
    )
    frame["half"] = (frame.c + rng.normal(size=1500)) / 2**0.5

    def model(rows):
        return (
            rows.square + rows.own + rows.half + rows.band.map({"z": -1, "x": 1, "y": -1, "w": 1})
        )

    plain, alone = (
        rows_of(fs.perturbation_importance(frame, model=model, conditional=c)).importance
        for c in (False, True)
    )
    ratio = alone / plain
    assert ratio["own"] == pytest.approx(1, abs=0.1) and ratio["half"] == pytest.approx(
        0.5, abs=0.1
    )
    assert ratio["square"] < 0.1 and ratio["band"] < 0.2


def test_conditional_and_scoring_with_the_built_in_network():
    frame, y = simple_table(n_noise=1)
    frame["twin"] = frame.a + 0.05 * frame.noise0
    result = fs.perturbation_importance(
        frame.drop(columns="noise0"), y, conditional=True, scoring="r2"
    )
    rows = rows_of(result)
    assert rows.importance["b"] == pytest.approx(0.72, abs=0.2) and rows.importance["a"] < 0.05
    assert result.groups[0].importance > 0.9 and result.measure == "fall in r2"


@pytest.mark.parametrize("scoring", ["roc_auc", "f1_macro", "neg_mean_absolute_error"])
def test_scorers_agree_with_scikit_learn(scoring):
    frame, y = simple_table(n_rows=1000, n_noise=1)
    y = y if "error" in scoring else np.where(y > 1, "up", "down")
    model = (LinearRegression() if "error" in scoring else LogisticRegression()).fit(frame, y)
    expected = permutation_importance(
        model, frame, y, scoring=scoring, random_state=0
    ).importances_mean
    assert values(frame, y, model=model, scoring=scoring) == pytest.approx(
        expected, rel=0.1, abs=0.005
    )


@pytest.mark.parametrize("form", ["closure", "each", "mean"])
def test_a_loss_for_each_query(form):
    frame, y = simple_table(n_rows=1000, n_noise=1)
    queries = np.arange(1000) % 100

    def regret(y, predictions, groups):
        rows = pd.DataFrame({"y": y, "p": predictions}).groupby(groups)
        assert (rows.size() == 10).all()
        return rows.y.max().to_numpy() - y[rows.p.idxmax()]

    loss = {
        "closure": lambda y, p: regret(y, p, queries),
        "each": regret,
        "mean": lambda y, p, groups: regret(y, p, groups).mean(),
    }[form]
    result = fs.perturbation_importance(
        frame, y, model=lambda x: 2 * x.a - 1.5 * x.b, loss=loss, groups=queries, n_repeats=2
    )
    rows = rows_of(result)
    assert (
        rows.importance["a"] > rows.low["a"] > rows.low["b"] > 0 == rows.importance["noise0"]
        and result.loss < 0.1
    )


def test_importance_for_each_output(tmp_path):
    y = X[:, :2].numpy().copy()
    y[::5, 1] = np.nan
    result = fs.perturbation_importance(X, y, model=lambda x: x[:, :2])
    assert result.to_frame(by="output").importance[:4].tolist() == pytest.approx(
        [2, 0, 0, 2], rel=0.25
    )
    result.save(tmp_path / "result.json")
    assert fs.load(tmp_path) == result and "For each output" in result.to_html()


def test_lightgbm_is_not_given_columns_in_another_order():
    from lightgbm import LGBMRegressor

    frame, y = simple_table(n_noise=1)
    model = LGBMRegressor(n_estimators=3, verbose=-1).fit(frame, y)
    for one in (model, model.booster_):
        with pytest.raises(ValueError, match="another order"):
            fs.perturbation_importance(frame.iloc[:, ::-1], y, model=one)


def test_a_score_is_no_loss_and_a_metric_no_scorer():
    from sklearn.metrics import r2_score

    for wrong in ({"loss": r2_score}, {"scoring": r2_score}):
        with pytest.raises(ValueError, match="make_scorer"):
            fs.perturbation_importance(X, Y, model=Line(), **wrong)


def test_fields_that_the_model_has_no_place_for_are_left_out():
    plain, ids = values(X, Y, model=Line()), torch.arange(len(X))
    assert values(DataLoader(TensorDataset(X, Y, ids), 64), 1, model=Line()) == pytest.approx(
        plain, rel=0.05
    )
    rows = [{"x": x, "label": y} for x, y in zip(X, Y, strict=True)]
    assert values(DataLoader(rows, 64), model=nn.Sequential(Line())) == plain


def test_a_mask_with_no_padding_is_no_feature():
    def mean(x, mask):
        return (x[..., 0] * mask).mean(1)

    inputs = X.view(100, 3, 4), torch.ones(100, 3)
    assert len(values(inputs, model=mean, feature_axis=2)) == 4


def test_annotations_may_name_what_is_imported_only_for_type_checkers():
    class Network(nn.Module):
        def forward(self, x: Absent) -> Absent:  # noqa: F821
            return 2 * x[:, 0] + x[:, 1]

        def train(self, mode: Absent = True):  # noqa: F821
            return super().train(mode)

    class Line(LinearRegression):
        def fit(self, X: Absent, y, sample_weight=None):  # noqa: F821
            return super().fit(X, y, sample_weight)

    def loss(y: Absent, predictions, sample_weight=None):  # noqa: F821
        return np.average(np.square(y.ravel() - predictions.ravel()), weights=sample_weight)

    weights = 1 + np.arange(len(X)) % 2
    found = fs.perturbation_importance(X, Y, model=Network(), loss=loss, sample_weight=weights)
    assert networks.top(found, 2) == {"x0", "x1"}
    sieve = fs.FeatureSieve(estimator=Line()).fit(X.numpy(), Y.numpy(), sample_weight=weights)
    assert sieve.result_.selected == ("x0", "x1")
