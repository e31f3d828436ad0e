import pytest

import evalbench as eb
from evalbench.scorers import more_similar, semantic
from tests.support.cases import echo, questions

PARIS = "The capital is Paris."


@pytest.mark.slow
def test_minilm_ranks_by_meaning_with_no_key():
    outputs = ["Paris is the capital.", "The capital is not Paris.", "The capital is Lyon.", " "]
    df = eb.run(
        [{"question": text, "expected": PARIS} for text in outputs], echo, [semantic(), semantic(min_similarity=0.9)]
    ).df
    assert df["semantic"].tolist() == pytest.approx([0.97, 0.87, 0.60, 0], abs=0.04)
    assert df["semantic_2"].tolist() == [True, False, False, False]


@pytest.mark.slow
def test_the_end_of_a_long_text_counts():
    start = "The weather was mild and the garden grew. " * 70
    assert semantic()(start + "Interest rates and bond yields rose. " * 200, start).value < 0.7


@pytest.mark.slow
def test_more_similar_takes_alternatives_from_a_list_or_a_column():
    data = [
        {"question": text, "expected": "Your refund is on its way.", "wrong": ["Try restarting it."]}
        for text in ("We sent your money back.", "Please reboot.")
    ]
    df = eb.run(data, lambda question: question, [more_similar(column="wrong"), more_similar(["Reboot, please."])]).df
    assert df["more_similar"].tolist() == df["more_similar_2"].tolist() == [True, False]
    assert "Try restarting" in df["more_similar.reason"][1]


def test_hosted_embeddings_are_batched_cached_split_and_billed(server):
    def respond(request):
        vectors = [{"index": n, "embedding": [1, len(text)]} for n, text in enumerate(request.body["input"])]
        return {"data": vectors[::-1], "usage": {"prompt_tokens": 1000 * len(vectors)}}

    server.respond = respond
    data = [*questions(100), {"question": "", "expected": "q1"}, {"question": "語" * 5000, "expected": "q1"}]
    scorer = semantic(model=server.model("openai/text-embedding-3-small"))
    first, second = (eb.run(data, [echo, echo], scorer) for _ in range(2))
    sent = [text for request in server.seen for text in request.body["input"]]
    assert len(sent) == len(set(sent)) == 102
    assert len(server.seen) < 60
    assert all(0 < len(text.encode()) <= 8192 for text in sent)
    assert second.df["semantic"][:202].tolist() == [1] * 200 + [0] * 2
    assert first.usage()["spent"].iloc[-1] == pytest.approx(102 * 1000 * 0.02e-6)


def test_a_function_embeds_each_text_once_a_run_and_is_never_cached():
    seen = []

    def embed(texts):
        seen.extend(texts)
        return [[1, 0] for _ in texts]

    for runs in (1, 2):
        assert eb.run(questions(5), echo, semantic(model=embed), repeats=2).df["semantic"].all()
        assert len(seen) == 5 * runs
    assert "finite vectors" in eb.run(questions(1), echo, semantic(model=lambda texts: [])).df["semantic.error"][0]
