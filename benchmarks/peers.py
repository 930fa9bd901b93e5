"""featsieve and its peers, each as a function from a training part to kept column names."""

import numpy as np
from sklearn import model_selection
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFECV

import featsieve as fs
from benchmarks.protocol import METRIC, Split, default_lightgbm


def as_numbers(data: Split):
    categories = data.X.select_dtypes("category")
    return data.X.assign(**{name: categories[name].cat.codes for name in categories}).astype(float)


def sieve(data: Split, threads: int) -> list[str]:
    selector = fs.FeatureSieve(n_jobs=threads, random_state=data.seed)
    return list(selector.fit(data.X, data.y, groups=data.groups).get_feature_names_out())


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
    X = as_numbers(data)
    filled = np.nan_to_num(X.fillna(X.median()).to_numpy())
    selector = BorutaPy(forest, n_estimators="auto", random_state=data.seed).fit(filled, data.y)
    return list(X.columns[selector.support_])


SELECTORS = {"featsieve": sieve, "RFECV": rfecv, "Boruta": boruta}
