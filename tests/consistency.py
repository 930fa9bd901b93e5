"""What must hold between the statements of any selection. Every one in the tests is checked."""

from featsieve.results.featurex import PublishedSelection

KEPT = {"needed", "uncertain", "relevant", "forced"}


def check_consistency(result):
    rows, n_kept = result.features, len(result.selected)
    kept = set(result.selected)
    assert sorted(row.rank for row in rows) == list(range(1, len(rows) + 1))
    assert result.top(n_kept) == list(result.selected)
    for score in (result.score, result.score_all, result.score_change):
        assert not (score.low > score.value or score.value > score.high)
    if result.setting.metric in ("AUC", "accuracy", "R²"):
        assert result.score.low < result.score.high <= 1
    assert all(row.kept == (row.verdict in KEPT) and row.reason and row.type for row in rows)
    if isinstance(result, PublishedSelection):
        return
    has_signal = not any("No model beat guessing" in text for text in result.warnings)
    for row in rows:
        if row.verdict == "needed":
            assert has_signal and row.loss_without > 0 and row.stability > 0, row
        if row.q_value is not None:
            assert 0 <= row.p_value <= row.q_value * (1 + 1e-12) and row.q_value <= 1, row
            is_related = row.q_value <= (result.fdr or 0.05)
            assert is_related or row.verdict not in ("needed", "relevant", "weak", "costly"), row
            assert not is_related or row.verdict != "irrelevant", row
            assert not result.fdr or row.kept == is_related or row.verdict == "forced", row
        if row.verdict == "costly":
            assert row.cost > 0 and kept.issuperset(row.stand_ins), row
        elif row.verdict == "redundant":
            assert row.stand_ins and kept.issuperset(row.stand_ins), row
        elif row.kept:
            assert kept.isdisjoint(row.stand_ins), row
        else:
            assert not row.stand_ins, row
        if row.low is not None:
            assert row.low <= row.contribution <= row.high, row
        assert set(row.serves) <= set(result.setting.targets if row.kept else ()), row
        assert bool(row.date_parts) <= (row.kept and row.type == "date"), row
    scores = {one.size: one.score for one in result.sizes}
    assert list(scores) == sorted(scores) and len(scores) == len(result.sizes)
    if result.cost is not None:
        assert result.budget is None or result.cost <= result.budget * (1 + 1e-6)
        assert not result.costs or result.score.value in [one.score for one in result.costs]
    elif any(row.kept and row.contribution is not None for row in rows):
        assert repr(scores[n_kept]) == repr(result.score.value)  # It may be undefined.
    else:
        assert repr(result.score.value) == repr(result.setting.guessing)
