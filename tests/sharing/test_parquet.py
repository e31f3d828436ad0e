import datetime as dt
import json
import math
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench.errors import DataError
from tests.support.cases import echo, questions

ODD = ["a", 1, {"k": 2}, {}, None, "", 1.0, math.nan, 2**70, b"\xff", (1, 2), {1: {2}}, "\ud83d", Decimal("1.10")]


def round_trip(values):
    exp = eb.run(
        [{"n": n, "value": [value]} for n, value in enumerate(values)], lambda value: value[0], lambda n: n, repeats=2
    )
    back = eb.read_parquet(exp.to_parquet("out/a.parquet"))
    assert back == exp == eb.last()
    assert ascii(back.df.to_dict()) == ascii(exp.df.to_dict())
    assert back.df.dtypes.equals(exp.df.dtypes)
    return back.df["output"].tolist()[::2]


def test_outputs_of_any_types_come_back_equal():
    assert repr(round_trip(ODD)) == repr(ODD)


@pytest.mark.parametrize(
    "value", [*ODD, dt.date(2026, 1, 2), dt.datetime(2026, 1, 2), dt.datetime(2026, 1, 2, tzinfo=dt.UTC)], ids=ascii
)
def test_a_column_of_one_odd_type_comes_back_equal(value):
    assert len(round_trip([value, None])) == 2


@given(
    st.lists(
        st.recursive(
            st.none() | st.integers() | st.text(), lambda inner: st.dictionaries(st.text(), inner, max_size=2)
        ),
        min_size=1,
        max_size=3,
    )
)
def test_any_json_outputs_come_back_equal(values):
    assert len(round_trip(values)) == len(values)


def test_pandas_and_duckdb_read_it_without_evalbench():
    exp = eb.run(questions(4), {"text": echo, "nested": lambda question: {"q": question}}, eb.scorers.exact())
    exp.to_parquet("a.parquet")
    assert json.loads(pd.read_parquet("a.parquet")["output"][1]) == {"q": "q0"}
    query = "SELECT variant, avg(exact::INT), max(output->>'q') FROM 'a.parquet' GROUP BY 1 ORDER BY 1"
    assert duckdb.sql(query).fetchall() == [("nested", 0, "q3"), ("text", 1, None)]


def test_a_file_can_be_scored_further_on_another_machine(monkeypatch):
    exp = eb.run(questions(2), echo, eb.scorers.exact())
    exp.to_parquet("a.parquet")
    monkeypatch.setenv("EVALBENCH_HOME", "elsewhere")
    eb.read_parquet("a.parquet").score(length=lambda output: len(output))
    assert (eb.last().id, eb.last().summary()["score"].tolist()) == (exp.id, ["exact", "length"])


def test_files_that_cannot_be_read_whole_are_refused():
    table = pq.read_table(eb.run(questions(3), [echo, echo]).to_parquet("a.parquet"))
    newer = json.loads(table.schema.metadata[b"evalbench"]) | {"format": 99}
    for altered, message in [
        (table.replace_schema_metadata(), "not written by to_parquet"),
        (table.replace_schema_metadata({"evalbench": json.dumps(newer)}), "format 99"),
        (table.sort_by("variant"), "was sorted"),
        (table.drop_columns("output"), "lost rows or columns"),
    ]:
        pq.write_table(altered, "b.parquet")
        with pytest.raises(DataError, match=message):
            eb.read_parquet("b.parquet")


def test_sql_finds_the_output_beside_a_data_column_that_differs_only_in_case():
    exp = eb.run([{"Output": "data"}], lambda: "model")
    assert duckdb.sql(f"select output from '{exp.to_parquet('a.parquet')}'").fetchall() == [("model",)]
    assert eb.read_parquet("a.parquet") == exp
