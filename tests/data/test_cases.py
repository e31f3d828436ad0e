import pandas as pd
import pytest

from evalbench.data.cases import make_cases
from evalbench.errors import DataError, UsageError

DATA = pd.DataFrame({"q": ["a", "b", "a"], "n": [1, 2, 1], "expected": ["x", "y", "z"]})


def test_identity_ignores_order_index_labels_and_recorded_outputs():
    ids = make_cases(DATA).ids
    other = DATA.assign(expected="?", n=[1.0, 2.0, 1.0], old="out").iloc[[1, 0, 2], ::-1]
    assert make_cases(other, recorded=["old"]).ids == [ids[1], ids[0], ids[2]]


def test_identical_cases_are_numbered():
    first, second, third = make_cases(DATA).ids
    assert third == f"{first}-2"
    assert second != first


def test_text_and_numbers_are_different_cases():
    assert len({id.split("-")[0] for id in make_cases(pd.DataFrame({"q": ["1", 1, True]})).ids}) == 3


def test_an_id_column_must_be_full_and_unique():
    assert make_cases(DATA, id_column="expected", expected=None).ids == ["x", "y", "z"]
    with pytest.raises(UsageError, match="repeats 'a'"):
        make_cases(DATA, id_column="q")
    with pytest.raises(UsageError, match="blank in case 2"):
        make_cases(DATA.assign(q=["a", None, "c"]), id_column="q")


def test_empty_data_and_repeated_columns_are_refused():
    with pytest.raises(DataError, match="no cases"):
        make_cases(DATA.head(0))
    with pytest.raises(DataError, match="more than one column named 'q'"):
        make_cases(DATA[["q", "q"]])


def test_a_named_index_of_text_is_a_column():
    data = pd.DataFrame({"question": ["Who?"], "topic": ["geo"]})
    assert make_cases(data.set_index("question")).rows == [{"question": "Who?", "topic": "geo"}]
    assert make_cases(data.rename_axis("row")).columns == ["question", "topic"]


def test_one_column_is_named_by_a_string():
    with pytest.raises(UsageError, match="id= takes the name of one column"):
        make_cases(pd.DataFrame({"q": ["a"]}), id_column=["q"])
