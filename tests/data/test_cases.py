from zoneinfo import ZoneInfo

import pandas as pd
import pytest

import evalbench as eb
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
    assert make_cases(data.set_index("question")).values == {"question": ["Who?"], "topic": ["geo"]}
    assert make_cases(data.rename_axis("row")).columns == ["question", "topic"]


def test_one_column_is_named_by_a_string():
    with pytest.raises(UsageError, match="id= takes the name of one column"):
        make_cases(pd.DataFrame({"q": ["a"]}), id_column=["q"])


MOMENTS = pd.date_range("2026-03-28 12:00", periods=3, tz="Europe/Paris")
PANDAS_VALUES = {
    "cut": pd.cut([1, 7, 99], [0, 5, 10]),
    "cut of times": pd.cut(MOMENTS, 2),
    "intervals": pd.interval_range(0, 3),
    "periods": pd.PeriodIndex(["2026-01", "2026-02", None], freq="M"),
    "categories": pd.Categorical(["a", "b", None]),
    "times in a zone": MOMENTS,
    "nanoseconds": MOMENTS + pd.Timedelta(1),
    "durations": MOMENTS - MOMENTS[0],
    "offsets": [pd.offsets.MonthEnd(n) for n in (1, 2, 3)],
    "zones": [ZoneInfo("Europe/Paris"), ZoneInfo("UTC"), None],
    "arrays": [pd.Index([1]), pd.Categorical(["a"]), pd.array([1, None])],
    "nested": [{"month": pd.Period("2026-01")}, [pd.Interval(0, 1)], None],
}


@pytest.mark.parametrize("values", PANDAS_VALUES.values(), ids=PANDAS_VALUES)
def test_pandas_values_resume_and_pair(values):
    def run(**options):
        data = pd.DataFrame({"q": list("abc"), "group": values, "expected": "a"})
        return eb.run(data, lambda q: q, [eb.scorers.exact()], name="one", **options)

    first = run()
    assert run(resume=True).id == first.id
    reopened = [eb.load_experiment(first.id), eb.read_parquet(first.to_parquet("one.parquet"))]
    assert [eb.compare(old, run()).df["cases"].tolist() for old in reopened] == [[3], [3]]


def test_periods_and_intervals_read_as_pandas_prints_them():
    data = pd.DataFrame({"month": PANDAS_VALUES["periods"], "size": PANDAS_VALUES["intervals"]})
    data.to_parquet("a.parquet")
    for source in (data, "a.parquet"):
        outputs = eb.run(source, lambda month, size: f"{month} {size}").df["output"]
        assert outputs.tolist() == ["2026-01 (0, 1]", "2026-02 (1, 2]", "None (2, 3]"]


def test_ids_are_those_that_version_0_1_saved():
    data = pd.DataFrame({name: PANDAS_VALUES[name] for name in ("categories", "times in a zone", "durations")})
    assert eb.run(data, lambda: 1).df["case"].tolist() == ["85c11969854810cf", "ada2af8e5ce6dcc9", "9d96f5ca3d58ac92"]


def test_trials_are_not_taken_for_cases_but_their_outputs_can_be_scored():
    exp = eb.run(DATA, lambda q: {"a": "x", "b": "?"}[q])
    exp.df.to_csv("trials.csv")
    for trials in (exp.df, exp.to_parquet("trials.parquet"), "trials.csv"):
        with pytest.raises(DataError, match=r"exp\.cases\("):
            eb.run(trials, lambda q: q)
        assert eb.run(trials, eb.recorded("output"), [eb.scorers.exact()]).df["exact"].tolist() == [True, False, False]
