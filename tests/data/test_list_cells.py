"""Lists and dicts that a CSV holds as text."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench import scorers as s
from evalbench._util.literals import as_structure
from evalbench.errors import DataError

SPELLINGS = {
    "pandas": lambda items: items,
    "numpy": np.array,
    "numpy's scalars": lambda items: list(np.array(items)),
    "json": json.dumps,
}


def graded(scorer, expected, *outputs):
    pd.DataFrame({"n": range(len(outputs)), "expected": [expected] * len(outputs)}).to_csv("a.csv")
    return eb.run("a.csv", lambda n: outputs[int(n)], {"score": scorer}).df


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("scorer", [s.exact(), s.contains(), s.token_f1()], ids=repr)
def test_a_list_of_texts_holds_the_accepted_answers(spell, scorer):
    df = graded(scorer, spell(["Paris", "paris, France"]), "Paris", "paris, France", "Lyon")
    assert df["score"].tolist() == [1, 1, 0]
    assert isinstance(eb.load("a.csv")["expected"][0], str)
    assert eb.load("a.csv", dtype={"expected": list})["expected"][0] == ["Paris", "paris, France"]


@pytest.mark.parametrize("scorer", [s.exact(), s.contains()], ids=repr)
@pytest.mark.parametrize(
    ("right", "wrong"), [("[1, 2]", "1"), ("['a', 'b']", "So: ['b', 'a']"), ("[ [ ] ]", "[]"), ("] }", "]"), ("[]", "")]
)
def test_an_answer_that_looks_like_a_list_is_still_one_answer(scorer, right, wrong):
    assert graded(scorer, right, right, wrong)["score"].tolist() == [True, False]


def test_a_returned_list_is_compared_with_the_whole_cell():
    assert graded(s.exact(), ["a", "b"], ["a", "b"], ["a"])["score"].tolist() == [True, False]


def test_failing_on_an_item_of_a_list_of_numbers_names_the_remedy():
    reasons = graded(s.exact(), [1972, 1973], "1972", "1980")["score.reason"]
    assert reasons.str.contains("dtype=").tolist() == [True, False]


@pytest.mark.parametrize("scorer", [s.exact(), s.json_match(), s.exact(field="paid")], ids=repr)
def test_a_dict_is_scored_as_that_dict(scorer):
    df = graded(scorer, {"paid": True}, {"paid": True}, '{"paid": true}', {"paid": False})
    assert df["score"].tolist() == [1, 1, 0]


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("tools", [["find", "pay"], [{"name": "find", "arguments": {"id": None}}, {"name": "pay"}]])
def test_expected_tools(spell, tools):
    def agent():
        eb.agents.log_tool_call("find", {"id": None})
        eb.agents.log_tool_call("pay", {})

    pd.DataFrame({"expected_tools": [spell(tools), spell(tools[::-1])]}).to_csv("a.csv")
    assert eb.run("a.csv", agent, [s.tool_sequence()]).df["tool_sequence"].tolist() == [True, False]


def test_an_array_that_numpy_cut_short_is_refused():
    pd.DataFrame({"ids": [np.arange(2000)]}).to_csv("a.csv")
    with pytest.raises(DataError, match="Cannot read.*case 1 of 'ids'"):
        eb.load("a.csv", dtype={"ids": list})


texts = st.lists(st.text(st.sampled_from("a ,'\"\\[](\né")) | st.just("array(1, dtype=x)"), min_size=1, max_size=30)


@given(texts | st.lists(st.integers(-999, 999), min_size=1))
def test_whatever_python_or_numpy_prints_is_read_back(items):
    array = np.array(items)
    assert as_structure(str(items)) == as_structure(str(array)) == items
    assert as_structure(str({"items": array})) == {"items": items}
