"""Properties of ranks and of the encoder."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from featsieve.data.encoding import Encoder
from featsieve.data.order import ranks, sparse_ranks
from featsieve.data.table import as_table

numbers = st.one_of(st.none(), st.integers(-3, 3), st.floats(-1e30, 1e30))
rows = st.lists(st.tuples(numbers, st.sampled_from(["a", "b", "c", None])), min_size=6, max_size=80)
seeded = settings(derandomize=True, deadline=None)


def table_of(cells):
    return as_table(pd.DataFrame([(0, "a"), *cells], columns=["x", "word"]).astype({"x": float}))


@seeded
@given(rows)
def test_ranks_agree_with_scipy(cells):
    values = table_of(cells).values
    expected = stats.rankdata(values, axis=0, nan_policy="omit") - 1
    np.testing.assert_array_equal(ranks(values), expected)
    stored, of_zero = sparse_ranks(sparse.csc_array(values))
    np.testing.assert_array_equal(np.where(values == 0, of_zero, stored.toarray()), expected)


@seeded
@given(rows)
def test_encodings_are_bounded_and_keep_order(cells):
    table = table_of(cells)
    encoder = Encoder(table, np.arange(4))
    assert np.abs(encoder.for_network(table.values).values).max() <= 60
    known = np.flatnonzero(~np.isnan(table.values[:, 0]))
    ascending = table.values[known[table.values[known, 0].argsort()]]
    for encode in (encoder.for_network, encoder.for_trees):
        assert (np.diff(encode(ascending).values[:, 0]) >= -1e-4).all()


@seeded
@given(rows, st.floats(-1e9, 1e9))
def test_held_out_rows_teach_the_encoder_nothing(cells, other):
    table, changed, training = table_of(cells), table_of(cells), np.arange(4)
    changed.values[4:] = changed.values[4:] * 0 + [other, 0]
    for name in ("for_network", "for_trees"):
        first, second = (
            getattr(Encoder(t, training), name)(table.values) for t in (table, changed)
        )
        np.testing.assert_array_equal(first.values, second.values)
