import json

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document

import evalbench as eb
from evalbench.errors import UsageError
from evalbench.scorers import mrr, ndcg, precision_at, recall_at

IDS = st.integers(0, 14).map(str)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    scores=st.dictionaries(IDS, st.integers(-3, 6).map(float), min_size=1),
    grades=st.dictionaries(IDS, st.integers(0, 3), min_size=1),
    k=st.integers(1, 16),
    level=st.integers(1, 2),
)
def test_every_measure_equals_pytrec_evals(scores, grades, k, level):
    scorers = {
        f"recall_{k}": recall_at(k, min_relevance=level),
        f"P_{k}": precision_at(k, min_relevance=level),
        "recip_rank": mrr(min_relevance=level),
        f"ndcg_cut_{k}": ndcg(k),
        "ndcg": ndcg(),
    }
    theirs = pytrec_eval.RelevanceEvaluator({"q": grades}, set(scorers), level).evaluate({"q": scores})["q"]
    ranking = sorted(scores, key=lambda key: (scores[key], key), reverse=True)
    for output in (scores, ranking, json.dumps([int(key) for key in ranking + ranking])):
        assert {name: scorer(output, grades).value for name, scorer in scorers.items()} == pytest.approx(theirs)


@pytest.mark.parametrize(
    "output",
    [
        *([3, 7, 9], ("3", "7"), np.array([3.0, 7.0]), [3, 3, "3", 7], {7: 0.5, 3: 0.9}, [(3, 0.1), (7, 0.2)]),
        *("[3, 7]", "['3', '7']", "```json\n[3, 7]\n```", "3, 7", "1. 3\n2. 7", "[3] > [7]", "My ranking: [3, 7]."),
        [{"id": 3, "score": 0.1}, {"doc_id": "7"}],
        [Document("x", id="3"), Document("y", metadata={"id": 7})],
        [(Document("x", id="3"), 0.1), (Document("y", id="7"), 0.2)],
    ],
    ids=str,
)
def test_every_form_of_ranking(output):
    assert eb.run([{"expected": ["7"]}], lambda: output, mrr()).df["mrr"].tolist() == [0.5]


@pytest.mark.parametrize(
    "expected",
    [
        7,
        "7",
        7.0,
        {7},
        "[7]",
        "8, 7",
        {"7": 2, "3": 0, "4": None},
        '{"7": 1, "3": -1}',
        {"id": 7},
        [("7", 1), ("3", 0)],
    ],
    ids=str,
)
def test_every_form_of_relevance(expected):
    assert mrr()([3, 7], expected).value == 0.5


def test_ids_stay_as_they_are_written():
    assert [mrr()(["x", one], one).value for one in ("1e5", "007", "Paris, Texas", "a[1]")] == [0.5] * 4
    assert mrr()(["7"], "007").value == 0
    assert mrr(id="metadata.source")([Document("x", id="1", metadata={"source": "a.md"})], "a.md").value == 1


@pytest.mark.parametrize(
    "output", [None, "", "I found nothing useful.", {"hits": [7]}, {7, 8}, [{"text": "x"}]], ids=str
)
def test_an_output_that_is_no_ranking_is_no_answer(output):
    score = ndcg(3)(output, [7])
    assert score.value == 0
    assert score.reason.startswith("no answer")


def test_a_case_without_judgments_gets_no_score_and_a_bad_one_an_error():
    assert [mrr()([7], expected) for expected in (None, "", [], {})] == [None] * 4
    assert "is not ids" in mrr()([7], {"7": "high"}).error
    assert mrr()([], [7]) == eb.Score(0.0, "missing: '7'", {"best_possible": 1.0})


def test_each_k_has_a_column_of_its_own():
    scorers = [recall_at(1), recall_at(5), precision_at(5), mrr, mrr(1), ndcg(10)]
    exp = eb.run([{"expected": ["b", "z"]}], lambda: ["a", "b"], scorers)
    assert exp.summary().set_index("score")["mean"].to_dict() == pytest.approx(
        {"recall_at_1": 0, "recall_at_5": 0.5, "precision_at_5": 0.2, "mrr": 0.5, "mrr_at_1": 0, "ndcg_at_10": 0.386853}
    )
    assert exp.df["recall_at_1.reason"][0] == "relevant at ranks: 2; missing: 'z'"


@pytest.mark.parametrize("make", [recall_at, lambda: precision_at(0), lambda: ndcg([1, 5])])
def test_k_is_one_whole_number(make):
    with pytest.raises(UsageError, match="number"):
        make()


def test_an_id_that_pandas_wrote_as_a_float():
    assert [eb.scorers.mrr()([7, 1], expected).value for expected in ("7.0", ["7.0"], "7.5")] == [1, 1, 0]
