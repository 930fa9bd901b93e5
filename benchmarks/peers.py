"""featsieve and its peers, each as a function from a training part to column names."""

import json

import numpy as np
from sklearn import model_selection
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFE, RFECV, mutual_info_classif, mutual_info_regression
from sklearn.preprocessing import scale

import featsieve as fs
from benchmarks.measure import cpu_limit, timed
from benchmarks.protocol import CACHE, METRIC, Split, default_lightgbm


def as_numbers(data: Split):
    categories = data.X.select_dtypes("category")
    return data.X.assign(**{name: categories[name].cat.codes for name in categories}).astype(float)


RESULTS = {}  # featsieve's latest result for each split, for what is measured beside its columns.


def sieve(data: Split, threads: int, count: int | None = None) -> list[str]:
    selector = fs.FeatureSieve(count, n_jobs=threads, random_state=data.seed)
    result = selector.fit(data.X, data.y, groups=data.groups).result_
    if count is None:
        RESULTS[data.name, data.seed] = result
    return list(result.selected)


def rfecv(data: Split, threads: int) -> list[str]:
    if data.task == "regression":
        folds = model_selection.KFold if data.groups is None else model_selection.GroupKFold
    elif data.groups is None:
        folds = model_selection.StratifiedKFold
    else:
        folds = model_selection.StratifiedGroupKFold
    selector = RFECV(
        default_lightgbm(data.task, threads, importance_type="gain"),
        step=0.1,
        cv=list(folds(5).split(data.X, data.y, data.groups)),
        scoring=METRIC[data.task],
    )
    return list(selector.fit(as_numbers(data), data.y).get_feature_names_out())


def boruta(data: Split, threads: int) -> list[str]:
    from boruta import BorutaPy

    if data.task == "regression":
        forest = RandomForestRegressor(n_jobs=threads, max_depth=5)
    else:
        forest = RandomForestClassifier(n_jobs=threads, class_weight="balanced", max_depth=5)
    selector = BorutaPy(forest, n_estimators="auto", random_state=data.seed)
    return list(data.X.columns[selector.fit(filled(data), data.y).support_])


def filled(data: Split) -> np.ndarray:
    X = as_numbers(data)
    return np.nan_to_num(X.fillna(X.median()).to_numpy())


def powershap(data: Split, threads: int) -> list[str]:
    from catboost import CatBoostClassifier, CatBoostRegressor
    from powershap import PowerShap

    kind = CatBoostRegressor if data.task == "regression" else CatBoostClassifier
    quiet = {"verbose": 0, "thread_count": threads, "allow_writing_files": False}
    model = kind(n_estimators=250, od_type="Iter", od_wait=25, use_best_model=True, **quiet)
    selector = PowerShap(model, automatic=True, show_progress=False)
    return list(data.X.columns[selector.fit(as_numbers(data), data.y).get_support()])


def featurex(data: Split, threads: int) -> list[str]:
    selector = fs.FeatureX(n_jobs=threads, random_state=data.seed)
    return list(selector.fit(data.X, data.y, groups=data.groups).result_.selected)


def rfe_order(data: Split, threads: int) -> list[str]:
    model = default_lightgbm(data.task, threads, importance_type="gain")
    selector = RFE(model, n_features_to_select=1, step=0.1).fit(X := as_numbers(data), data.y)
    # RFE drops a tenth at a time, and ranks those alike; their gain in the last fit orders them.
    gain = np.zeros(X.shape[1])
    for rank in np.unique(selector.ranking_):
        held = selector.ranking_ <= rank
        if held.mean() <= 0.4:
            found = model.fit(X.to_numpy()[:, held], data.y).feature_importances_
            gain[selector.ranking_ == rank] = found[selector.ranking_[held] == rank]
    return list(data.X.columns[np.lexsort((-gain, selector.ranking_))])


def lassonet_order(data: Split, threads: int) -> list[str]:
    from lassonet import LassoNetClassifier, LassoNetRegressor

    is_amount = data.task == "regression"
    model = (LassoNetRegressor if is_amount else LassoNetClassifier)(
        random_state=data.seed, torch_seed=data.seed, verbose=0
    )
    model.path(scale(filled(data)), scale(data.y) if is_amount else data.y)
    return list(data.X.columns[np.argsort(-model.feature_importances_.numpy(), kind="stable")])


def information_order(data: Split, threads: int) -> list[str]:
    measure = mutual_info_regression if data.task == "regression" else mutual_info_classif
    is_code = data.X.columns.isin(data.X.select_dtypes("category").columns)
    information = measure(filled(data), data.y, discrete_features=is_code, random_state=0)
    return list(data.X.columns[np.argsort(-information, kind="stable")])


def forest_order(data: Split, threads: int) -> list[str]:
    forest = RandomForestClassifier(500, n_jobs=threads, random_state=0).fit(filled(data), data.y)
    return list(data.X.columns[np.argsort(-forest.feature_importances_)])


def random_order(data: Split, threads: int) -> list[str]:
    return list(np.random.default_rng(data.seed).permutation(data.X.columns))


SELECTORS = {
    "featsieve": sieve,
    "RFECV": rfecv,
    "Boruta": boruta,
    "powershap": powershap,
    "FeatureX": featurex,
}
RANKERS = {
    "RFE": rfe_order,
    "LassoNet": lassonet_order,
    "information": information_order,
    "forest": forest_order,
    "random": random_order,
}


def run(method: str, data: Split, threads: int = 1, patience: float = 0, limit: int = 0):
    """A method's columns (None if it did not finish in `limit` seconds) and its time.

    A peer's cached answer that took longer than `patience` is reused and gets no time, as times
    are compared only within one run.
    """
    cached = CACHE / "peers" / f"{method}-{data.name}-{data.seed}.json"
    earlier = json.loads(cached.read_text()) if cached.exists() else {"seconds": 0}
    if earlier["seconds"] > patience and (
        earlier["kept"] is not None or 0 < limit <= earlier["seconds"]
    ):
        return earlier["kept"], np.nan
    try:
        with cpu_limit(limit):
            kept, seconds = timed((SELECTORS | RANKERS)[method], data, threads)
    except TimeoutError:
        kept, seconds = None, limit
    if method != "featsieve":
        cached.parent.mkdir(parents=True, exist_ok=True)
        cached.write_text(json.dumps({"kept": kept, "seconds": seconds}))
    return kept, seconds
