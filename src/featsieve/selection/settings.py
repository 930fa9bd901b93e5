"""The constants that decide a selection. `benchmarks/ablation.py` measures the corrections."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # Rows.
    first_cells: int = 2_000_000  # The first sample takes a few seconds,
    most_first_rows: int = 50_000
    most_rows: int = 2_000_000  # and the second fits in memory.
    screen_level: float = 0.05  # The false discovery rate among dropped columns, on all rows.
    worth_a_trial: float = 0.25  # Of the allowance, as bins see only a part of an effect.
    clear_chi_square: float = 50.0  # What makes an effect stand out among many.
    most_candidates: int = 40  # Dropped columns that get a second trial.
    rows_to_repeat_up_to: int = 2500  # Folds are repeated until about so many rows are tested,
    most_repeats: int = 5  # but no more often than this,
    cells_to_repeat_up_to: int = 400_000  # and only while the table is cheap.
    most_pooled: int = 3  # Up to so many targets each stand for a share of those repeats.

    # The path.
    widest: int = 1000  # Features that a fold starts with.
    halve_above: int = 128
    share_kept: float = 0.75  # From one size to the next.
    far_too_few: float = 0.7  # Of the size that is enough. Below it, sizes are halved again.
    refinements: int = 2  # Further sizes that are tried, at or just below the chosen one.

    # The ranking.
    memory: float = 0.5  # How much of its score a feature carries to the next size.
    tie_vote: float = 1.0  # Average shares for a clear tie to the target, on a wide table,
    few_ties: float = 0.02  # if so few have one. Where many do, the vote only adds twins.
    near_twin: float = 0.05  # Only near-twins are discounted: noisy measures of one thing all help.
    twin_discount: float = 0.4
    vote_shape: float = 3.0  # How sharply a fold's support fades around the chosen size.

    # The size.
    competence: float = 0.75  # Of the best learner's explained loss.
    smoothing: float = 0.3  # The bandwidth in log size. It steadies the size on a flat curve.
    window: float = 0.45  # The share of the range of log sizes that the best loss is averaged over.
    most_luck: float = 0.1  # Of the lowest loss: how far above it that average may lie.
    clearly_worse_errors: float = 3.0  # Standard errors above the lowest loss that are not luck.
    cap_errors: float = 2.0  # Standard errors of extra error that break the cap.
    error_cap: float = 10.0  # Tolerances of extra error, as a share of the best error,
    error_floor: float = 0.1  # but at least this many of the baseline's, for noise-free targets.
    n_resamples: int = 24  # Of the blocks of rows, over which the size is averaged.
    resampling: float = 0.9  # A block weighs 1 plus or minus this; 1 would leave half out.
    rare_class: float = 0.2  # Below this share, AUC counts as much as the loss.

    # Prices.
    n_amounts: int = 8  # That are tried, between the cheapest feature and all; half with a budget.
    n_candidates: int = 10  # Sets that the learners compare, at the chosen amount.
    tie_share: float = 0.25  # Of the tolerance: so close to the best of them, the cheaper wins.

    # Relevance. Shares of the level, for the tests against the target, the residuals and the fitted
    # values; in pairs; and in the path's models.
    test_shares: tuple[float, ...] = (0.2, 0.35, 0.2, 0.18, 0.07)
    certain_level: float = 0.02  # Over all features: those that residuals are taken from.
    related_level: float = 0.05  # The false discovery rate of verdicts, unless `fdr` is given.

    # Verdicts.
    stand_in_share: float = 0.5  # Of a column's variance, which its stand-ins must predict.
    needed_level: float = 0.1  # For a feature that is known to be related to the target.
    refit_floor: float = 0.5  # Of the allowance. Training alone moves a refit by nearly this much.
    surely_tried: float = 5.0  # Allowances: a shuffle that costs so much always earns a refit.


DEFAULTS = Settings()
