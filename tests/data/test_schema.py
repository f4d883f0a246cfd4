import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.data.labels import label_key
from itrshift.data.schema import MAX_INDICATORS, Schema
from itrshift.data.tables import as_numbers


@given(st.lists(st.sampled_from(["a", "b", "c", "d"]), min_size=20).filter(lambda v: len({*v}) > 2))
def test_a_category_is_encoded_as_pandas_encodes_it(values):
    table = pd.DataFrame({"x": values})
    assert (Schema.infer(table).encode(table) == pd.get_dummies(table).to_numpy()).all()


def test_rare_levels_share_the_baseline_and_differ_from_unseen_ones():
    common = [f"level {j}" for j in range(MAX_INDICATORS)]
    schema = Schema.infer({"x": [*common * 3, "rare"]})
    rare, unseen = schema.encode({"x": ["RARE", "new"]})
    assert (rare == 0).all() and np.isnan(unseen).all()


def test_a_category_of_booleans_reads_zeros_and_ones():
    schema = Schema.infer({"x": pd.Categorical([False, False, True])})
    assert schema.encode({"x": [1, 0]}).ravel().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("values", "message"),
    [([f"P{j}" for j in range(50)], "identifier"), (pd.date_range("2020", periods=3), "dates")],
)
def test_identifiers_and_dates_are_no_covariates(values, message):
    with pytest.raises(InputError, match=message):
        Schema.infer({"x": values})


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_in_text_is_the_same_number(value):
    assert as_numbers(pd.Series([f" {value!r} "]), "x") == [value]


def test_labels_agree_across_types_case_and_spaces_but_keep_their_zeros():
    assert len({label_key(value) for value in (2, 2.0, " 2", np.float32(2), "2.00")}) == 1
    assert label_key("São\u00a0 PAULO") == label_key("sa\u0303o paulo")
    assert label_key("007") != label_key(7)
