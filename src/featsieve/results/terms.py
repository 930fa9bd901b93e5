"""The words that reports use, for readers who have not met them."""

from featsieve.results.record import GIVEN_ROWS, Setting

INTERVAL = {
    "(low to high)": "A 95% interval: how far a number might move with other rows of the same kind."
}
METRICS = {
    "AUC": "How often a row of one class is rightly ranked above a row of the other: 0.5 is "
    "guessing and 1 is perfect.",
    "R²": "The share of the target's variation that is predicted: 0 is guessing and 1 is perfect.",
    "accuracy": "The share of rows whose class is predicted rightly.",
    "concordance": "Of two rows, how often the one whose event came first was given the higher "
    "risk: 0.5 is guessing and 1 is perfect.",
    "D²": "The share of the loss of guessing that the model removes: 0 is guessing and 1 is "
    "perfect. It is R² for another loss than squared error.",
}
HELD_OUT = {"Held-out": "Measured on rows that the model was not trained on."}
FOLD = {"Fold": "One of several trials, each trained on most of the rows and tested on the rest."}
STABILITY = {
    "Stability": "The share of folds that picked the feature, on their training rows.",
    "In doubt": "Kept, but over a fifth of the folds did not pick it, so it may not be kept again.",
}
SHUFFLING = {
    "Shuffling": "Giving each row another row's value of a feature, to see what the model loses."
}
Q_VALUE = {
    "q": "If you take all features whose q is at most 0.05, then on average at most 5% of them are "
    "unrelated to the target; and likewise for any other level."
}
VERDICTS = {
    "needed": "Kept: the kept set clearly predicts worse without it.",
    "uncertain": "Kept: leaving out just this one costs nothing clear, but leaving out many such "
    "would. Even a strong feature is uncertain if the other kept ones can cover for it. That is "
    "not the same as being in doubt.",
    "relevant": "Kept: it passed the test for a tie to the target, alone or together with other "
    "features. It may not be needed.",
    "forced": "Kept because it was asked for.",
    "redundant": "Dropped: kept features predict at least half of it. It may matter in itself.",
    "costly": "Dropped: it would have been kept if prices did not count.",
    "weak": "Dropped: related to the target, but not needed by the kept set.",
    "irrelevant": "Dropped: no tie to the target was found.",
    "constant": "Set aside: the same in every row.",
    "identifier": "Set aside: it names or numbers the rows.",
}
RECONSTRUCTION = {
    "Code": "The few numbers that a network boils its inputs down to before it predicts.",
    "Bits": "How much the code tells of a feature. One bit tells its upper half from its lower. "
    "An estimate below 0 is chance, and counts as 0.",
    "Error": "Of the feature as rebuilt from the code: 1 is guessing and 0 is perfect.",
    "Buckets": "The ranges of a feature that the network tells apart.",
}
STAND_IN = {
    "Stand-in": "A feature that predicts much of another, and so might take its place. The swap "
    "itself was not tested."
}
LOSSES = {
    "Log loss": "How unlikely the model found the true class, on average. 0 is perfect, and a coin "
    "toss gives 0.69.",
    "Brier": "The squared error of the predicted probabilities. Brier skill is the share of it "
    "that the model removes, against guessing.",
    "Squared error": "The squared distance between the prediction and the target, in the target's "
    "units squared.",
    "Deviance": "How badly the model fits, by the likelihood that suits this kind of target.",
    "Pinball": "An error that counts misses above and below unequally, so that a quantile is best.",
}
CAUSE = {"Cause": "A feature can predict the target without causing it. Nothing here tests cause."}


def unit_of(setting: Setting) -> str:
    """Results from before 0.4 do not name theirs."""
    return setting.unit or ("R²" if setting.task == "regression" else "Brier skill")


def points(setting: Setting) -> dict[str, str]:
    loss = setting.loss or "error"
    each = ", averaged over the targets" if setting.targets else ""
    return {
        "Points": f"Of {unit_of(setting)}: one point is 1% of the {loss} of guessing{each}. A "
        "needed feature's reason gives the points lost when the kept set is trained without it. "
        "The chart and the table give those lost when it is shuffled, which is usually more, and "
        "can be over 100."
    }


def correlation(setting: Setting) -> dict[str, str]:
    higher = "a higher risk" if setting.task == "survival" else "a higher target"
    if len(setting.classes) == 2:
        higher = f"the class {setting.classes[-1]}"
    return {
        "Correlation with target": f"From -1 to 1, by ranks: above 0, higher values go with "
        f"{higher}. For a category, or with several classes or targets, it has no direction."
    }


def loss_terms(text: str) -> dict[str, str]:
    return {name: meaning for name, meaning in LOSSES.items() if name.lower() in text.lower()}


def score_terms(setting: Setting | None) -> dict[str, str]:
    if setting is None:
        return INTERVAL
    metric = {name: meaning for name, meaning in METRICS.items() if name in setting.metric.split()}
    return metric | ({} if setting.validation == GIVEN_ROWS else HELD_OUT) | INTERVAL
