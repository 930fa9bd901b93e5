"""The constants that decide a selection. `benchmarks/ablation.py` measures the corrections."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # Rows.
    first_cells: int = 2_000_000  # The first sample takes a few seconds,
    most_first_rows: int = 50_000
    most_rows: int = 2_000_000  # and the second fits in memory.
    evidence: float = 50.0  # Squared standard errors that make an effect stand out among many.
    most_candidates: int = 40  # Dropped columns that get a second trial.
    rows_to_repeat_up_to: int = 2500  # Folds are repeated until about so many rows are tested,
    most_repeats: int = 5  # but no more often than this,
    cells_to_repeat_up_to: int = 400_000  # and only while the table is cheap.

    # The path.
    widest: int = 1000  # Features that a fold starts with.
    halve_above: int = 128
    share_kept: float = 0.75  # From one size to the next.
    refinements: int = 2  # How often the step below the chosen size is halved.

    # The ranking.
    memory: float = 0.5  # How much of its score a feature carries to the next size.
    near_twin: float = 0.05  # Only near-twins are discounted: noisy measures of one thing all help.
    twin_discount: float = 0.4
    vote_shape: float = 3.0  # How sharply a fold's support fades around the chosen size.

    # The size.
    competence: float = 0.75  # Of the best learner's explained loss.
    window: int = 5  # Sizes that the best loss is averaged over.
    rank_window: int = 2  # AUC goes on rising slowly with size, which a long window would hide.
    clearly: float = 2.5  # Standard errors.
    error_cap: float = 10.0  # Tolerances of extra error, as a share of the best error,
    error_floor: float = 0.1  # but at least this many of the baseline's, for noise-free targets.
    rare_class: float = 0.2  # Below this share, AUC has a say too.

    # Verdicts.
    replaced: float = 0.5  # Of a column's variance, which its stand-ins must predict.
    effect_level: float = 0.025  # False discovery rates: of "needed" and of a shuffled effect,
    association_level: float = 0.01  # and of a correlation with the target.


DEFAULTS = Settings()
